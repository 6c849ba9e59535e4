"""The compiled walk behind both kinds of TreeSHAP.

A leaf is a box. Each column tested on the way to it has a slot, and all that matters about a row
is its pattern: the bits of the slots where it lies outside the box. Rows are kept in classes of
equal pattern, refined at each split, so a leaf's Shapley values are worked out once for each
class. Patterns take as many 64-bit words as the path needs.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from xaicore.tabular.compiled import kernel
from xaicore.tabular.dataset import Indices, Matrix
from xaicore.tabular.models.trees import LEAF, NUMERIC, Nodes, in_category_set

Array = NDArray[Any]
ONE = np.uint64(1)


class Rule(NamedTuple):
    """The constants of the two leaf rules.

    `weights` (m, 1) or (m, n) weighs each reference row, for all rows or for each; with m = 0 the
    rule is path-dependent. `chance[p, q]` is the chance that in a random order a given one of q
    columns comes after the rest of them and before p others. `points[c, :c]` and
    `point_weights` are the c-point Gauss-Legendre rule on [0, 1].
    """

    weights: Matrix
    chance: Matrix
    points: Matrix
    point_weights: Matrix


@kernel
def walk(
    nodes: Nodes,
    value: Matrix,
    owner: Indices,
    depth: int,
    rows: Matrix,
    references: Matrix,
    rule: Rule,
    out: Matrix,
) -> None:
    """Add the Shapley values for `rows` (inputs, n) to `out` (d, n)."""
    n, m, most_slots = rows.shape[1], references.shape[1], len(rule.chance) - 1
    levels, words, size = depth + 1, (most_slots + 63) // 64, max(n, m)
    # For rows (side 0) and reference rows (side 1), at each level of the current path:
    classes = np.zeros((2, levels, size), np.uint32)
    patterns = np.zeros((2, levels, words, size + 1), np.uint64)
    counts = np.ones((2, levels), np.int64)
    went_left = np.zeros((2, levels, size), np.uint8)
    if rule.weights.shape[1] > 1:  # rows with weights of their own never share a class
        counts[0, 0] = n
        for row in range(n):
            classes[0, 0, row] = row
    slots, column_of = np.zeros(levels, np.int64), np.zeros(most_slots + 1, np.int64)
    passing = np.ones((levels, most_slots))  # the share of training rows that pass each slot
    table, scratch = np.zeros((most_slots, n)), np.zeros((len(rule.points) + 2, size))
    mass, blocked = np.zeros(rule.weights.shape), np.zeros((most_slots, m // 64 + 1), np.uint64)
    listed, renumber = np.zeros((m + 1, most_slots + 1), np.uint32), np.zeros(2 * size, np.uint32)
    stack = np.zeros((levels + 1, 3), np.int64)

    for root in nodes.roots:
        stack[0, 0], stack[0, 2], top = root, 0, 1
        while top:
            top -= 1
            node, parent, level = stack[top, 0], stack[top, 1], stack[top, 2]
            is_leaf = nodes.left[node] == LEAF
            if is_leaf and (level == 0 or value[node] == 0):
                continue
            if level:
                column, slot = owner[nodes.feature[parent]], 0
                column_of[slots[level - 1]] = column
                while column_of[slot] != column:
                    slot += 1
                slots[level] = max(slots[level - 1], slot + 1)
                for other in range(slots[level]):
                    known = other < slots[level - 1]
                    passing[level, other] = passing[level - 1, other] if known else 1.0
                passing[level, slot] *= nodes.cover[node] / max(nodes.cover[parent], 1e-300)
                for side in range(2 if m else 1):
                    counts[side, level] = _refine(
                        went_left[side, level - 1, : m if side else n],
                        node == nodes.left[parent],
                        slot,
                        counts[side, level - 1],
                        classes[side, level - 1 :],
                        patterns[side, level - 1 :],
                        renumber,
                    )
            if not is_leaf:
                _split(nodes, node, rows, went_left[0, level])
                _split(nodes, node, references, went_left[1, level])
                for child in (nodes.right[node], nodes.left[node]):
                    stack[top, 0], stack[top, 1], stack[top, 2] = child, node, level + 1
                    top += 1
                continue

            used, count, own = slots[level], counts[0, level], patterns[0, level]
            if m:
                _weigh(classes[1, level], counts[1, level], rule.weights, mass)
                theirs, shown = patterns[1, level], mass[: counts[1, level]]
                _against(own, count, theirs, shown, rule.chance, blocked, listed, table[:used])
            else:
                _along_path(own, count, passing[level], rule, scratch, table[:used])
            members, worth = classes[0, level], value[node]
            for slot in range(used):
                target, shares = out[column_of[slot]], table[slot]
                for row in range(n):
                    target[row] += worth * shares[members[row]]


@kernel
def _split(nodes: Nodes, node: int, rows: Matrix, went_left: Array) -> None:
    cells, threshold = rows[nodes.feature[node]], nodes.threshold[node]
    missing_left, category_set = nodes.missing_left[node], nodes.category_set[node]
    if category_set == NUMERIC:
        for row in range(len(cells)):
            went_left[row] = (cells[row] <= threshold) | (np.isnan(cells[row]) & missing_left)
    else:
        for row in range(len(cells)):
            listed = in_category_set(nodes.members, category_set, cells[row])
            went_left[row] = listed | (np.isnan(cells[row]) & missing_left)


@kernel
def _refine(
    went_left: Array,
    is_left: bool,
    slot: int,
    count: int,
    classes: Array,
    patterns: Array,
    renumber: Array,
) -> np.int64:
    """Derive a child's classes and patterns (index 1) from its parent's (index 0); count them."""
    before, after = classes[0], classes[1]
    for key in range(2 * count):
        renumber[key] = 0
    for row in range(len(went_left)):
        after[row] = 2 * before[row] + (went_left[row] != is_left)
    for row in range(len(went_left)):
        renumber[after[row]] = 1
    word, bit, made = slot >> 6, ONE << np.uint64(slot & 63), ONE - ONE
    for old in range(count):
        already_out = patterns[0, word, old] & bit != 0
        inside, outside = renumber[2 * old] > 0, renumber[2 * old + 1] > 0
        # Both halves are always written, and kept only if they have rows: no branch to mispredict.
        for other in range(patterns.shape[1]):
            patterns[1, other, made] = patterns[0, other, old]
        renumber[2 * old] = made
        made += np.uint64(inside & ~already_out)
        for other in range(patterns.shape[1]):
            patterns[1, other, made] = patterns[0, other, old]
        patterns[1, word, made] |= bit
        renumber[2 * old + 1] = made
        made += np.uint64(outside | already_out)
    for row in range(len(went_left)):
        after[row] = renumber[after[row]]
    return np.int64(made)


@kernel
def _along_path(
    patterns: Array, count: int, passing: Matrix, rule: Rule, scratch: Matrix, table: Matrix
) -> None:
    """Path-dependent values (slots, classes) of a leaf worth 1.

    With z the passing shares and o whether the row passes, slot i gets (o_i - z_i) times the
    integral over t of the product of z_j (1 - t) + o_j t for j != i, a polynomial.
    """
    order = (len(table) + 1) // 2
    points, weights = rule.points[order], rule.point_weights[order]
    failing, total = scratch[order], scratch[order + 1]
    for c in range(count):
        failing[c] = 0
    for q in range(order):
        t, product = points[q], scratch[q]
        for c in range(count):
            product[c] = weights[q]
        for slot in range(len(table)):
            word, bit = patterns[slot >> 6], ONE << np.uint64(slot & 63)
            absent = passing[slot] * (1 - t)
            for c in range(count):
                product[c] *= absent if word[c] & bit else absent + t
        factor = 1 / (1 - t)
        for c in range(count):
            failing[c] -= product[c] * factor
    for slot in range(len(table)):
        for c in range(count):
            total[c] = 0
        for q in range(order):
            factor = (1 - passing[slot]) / (passing[slot] * (1 - points[q]) + points[q])
            product = scratch[q]
            for c in range(count):
                total[c] += product[c] * factor
        word, bit, shares = patterns[slot >> 6], ONE << np.uint64(slot & 63), table[slot]
        for c in range(count):
            lost, gained = failing[c], total[c]
            shares[c] = lost if word[c] & bit else gained


@kernel
def _weigh(classes: Array, count: int, weights: Matrix, mass: Matrix) -> None:
    for c in range(count):
        for column in range(weights.shape[1]):
            mass[c, column] = 0
    for reference in range(len(weights)):
        total, own = mass[classes[reference]], weights[reference]
        for column in range(len(own)):
            total[column] += own[column]


@kernel
def _against(
    patterns: Array,
    count: int,
    theirs: Array,
    mass: Matrix,
    chance: Matrix,
    blocked: Array,
    listed: Array,
    table: Matrix,
) -> None:
    """Interventional values (slots, classes) of a leaf worth 1.

    A mix of a row and a reference row reaches the leaf only if no slot fails in both. It must
    take from the row the slots where the reference fails, which gain, and leave out the slots
    where the row fails, which lose.
    """
    slots, spans = len(table), (len(mass) + 63) // 64
    for slot in range(slots):
        for span in range(spans):
            blocked[slot, span] = 0
        for c in range(count):
            table[slot, c] = 0
    for other in range(len(mass)):
        for entry in range(_list_slots(theirs, other, listed[other])):
            blocked[listed[other, entry], other >> 6] |= ONE << np.uint64(other & 63)
    own = listed[len(mass)]
    for c in range(count):
        failed, loss = _list_slots(patterns, c, own), 0.0
        column = c if mass.shape[1] > 1 else 0
        for span in range(spans):
            reachable = ~(ONE - ONE) >> np.uint64(max(64 * (span + 1) - len(mass), 0))
            for entry in range(failed):
                reachable &= ~blocked[own[entry], span]
            while reachable:
                other = np.uint64(64 * span) + trailing_zeros(reachable)
                reachable &= reachable - ONE
                needed, weight = listed[other, -1], mass[other, column]
                loss += weight * chance[needed, failed]
                gain = weight * chance[failed, needed]
                for entry in range(needed):
                    table[listed[other, entry], c] += gain
        for entry in range(failed):
            table[own[entry], c] = -loss


@kernel
def _list_slots(patterns: Array, c: int, listed: Array) -> int:
    """Write the failed slots of class `c` into `listed`, and their number at its end."""
    found = 0
    for word in range(len(patterns)):
        bits = patterns[word, c]
        while bits:
            listed[found] = np.uint64(64 * word) + trailing_zeros(bits)
            bits &= bits - ONE
            found += 1
    listed[-1] = found
    return found
