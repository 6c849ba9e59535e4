"""Outlines from annotation tools: COCO (polygons and RLE), LabelMe and YOLO segmentation."""

import base64
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from PIL import Image
from pycocotools import mask as coco

from xaicore import limits
from xaicore.errors import InputError
from xaicore.vision.photos import Region
from xaicore.vision.regions import Label, Regions, label_name

Size = tuple[int, int]
_LEAF_WORDS = ("leaf", "leaves", "healthy", "healthy leaf", "healthy_leaf", "plant")


@dataclass(frozen=True)
class Outlines:
    """The shapes drawn on one photo, each with its category's name and number."""

    source: str
    photo_name: str
    size: Size | None  # None: coordinates are shares of the photo's width and height
    shapes: tuple[tuple[str, str, Any], ...]
    draw: Callable[[Any, Size], Region]

    def regions(self, photo_shape: Size) -> Regions:
        size = self.size or photo_shape
        limits.require_within(size[0] * size[1], limits.IMAGE_PIXELS, "pixels", self.source)
        labels = {
            name: Label(name, (number,) if number else (), doubtful=name.casefold() in _LEAF_WORDS)
            for name, number, _ in self.shapes
        }

        def select(chosen: Sequence[Label]) -> Region:
            union = np.zeros(size, bool)
            with _malformed(f"{self.source} ({self.photo_name})"):
                for name, _, geometry in self.shapes:
                    if labels[name] in chosen:
                        union |= self.draw(geometry, size)
            return union

        return Regions(tuple(labels.values()), size, select, upright=self.size is None)


@contextmanager
def _malformed(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, OSError, yaml.YAMLError) as error:
        cause = (
            f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        )
        raise InputError(
            f"{source}: the annotations cannot be read ({cause}). Export them again as COCO, "
            "LabelMe or YOLO segmentation."
        ) from error


def read_json(path: Path) -> list[Outlines]:
    """The outlines of a COCO or LabelMe file; none if the JSON is something else."""
    limits.require_within(path.stat().st_size, limits.FILE_BYTES, "bytes", path.name)
    with _malformed(path.name):
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and "images" in content and "annotations" in content:
            return _coco(content, path.name)
        if isinstance(content, dict) and "shapes" in content:
            size = (int(content["imageHeight"]), int(content["imageWidth"]))
            shapes = tuple((label_name(shape["label"]), "", shape) for shape in content["shapes"])
            return [Outlines(path.name, path.name, size, shapes, _draw_labelme)]
    return []


def _coco(content: Mapping[str, Any], source: str) -> list[Outlines]:
    names = {category["id"]: label_name(category["name"]) for category in content["categories"]}
    shapes: dict[Any, list[tuple[str, str, Any]]] = {image["id"]: [] for image in content["images"]}
    for annotation in content["annotations"]:
        category = annotation["category_id"]
        shape = (names[category], str(category), annotation.get("segmentation"))
        shapes[annotation["image_id"]].append(shape)
    return [
        Outlines(
            source,
            image["file_name"].replace("\\", "/"),
            (int(image["height"]), int(image["width"])),
            tuple(shapes[image["id"]]),
            _draw_coco,
        )
        for image in content["images"]
    ]


def _draw_coco(segmentation: Any, size: Size) -> Region:
    if not segmentation:
        raise ValueError("an annotation has a box but no outline")
    if isinstance(segmentation, list):
        return _fill(segmentation, size)
    if tuple(segmentation["size"]) != size:
        raise ValueError("a run-length mask has another size than its image")
    if isinstance(segmentation["counts"], list):
        if sum(segmentation["counts"]) != size[0] * size[1]:
            raise ValueError("a run-length mask does not add up to its image")
        segmentation = coco.frPyObjects(segmentation, *size)
    return np.asarray(coco.decode(segmentation), bool)


def _fill(polygons: Sequence[Any], size: Size) -> Region:
    """Fill polygons given as x, y pairs, exactly as COCO's own tools do."""
    points = [np.asarray(polygon, float).reshape(-1, 2) for polygon in polygons]
    if not all((np.abs(corners) < 4 * max(size)).all() for corners in points):
        raise ValueError("an outline lies far outside its image")
    closed = [corners.ravel().tolist() for corners in points if len(corners) > 2]
    if not closed:
        return np.zeros(size, bool)
    return np.asarray(coco.decode(coco.merge(coco.frPyObjects(closed, *size))), bool)


def _draw_labelme(shape: Mapping[str, Any], size: Size) -> Region:
    kind, points = shape.get("shape_type") or "polygon", np.asarray(shape["points"], float)
    if kind in ("polygon", "oriented_rectangle"):
        return _fill([points], size)
    if kind == "rectangle":
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        return _fill([[left, top, right, top, right, bottom, left, bottom]], size)
    if kind == "circle":
        turn = np.linspace(0, 2 * np.pi, 128, endpoint=False)
        rim = np.column_stack([np.cos(turn), np.sin(turn)]) * np.linalg.norm(points[1] - points[0])
        return _fill([points[0] + rim], size)
    if kind == "mask":
        patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        if patch.height > size[0] + 1 or patch.width > size[1] + 1:
            raise ValueError("a painted shape is larger than its image")
        shift = np.column_stack([np.eye(2), points[0].astype(int)])
        return cv2.warpAffine(np.asarray(patch.convert("L")), shift, size[::-1]) > 0
    raise ValueError(f"a shape of type {kind} encloses no area")


def read_yolo(path: Path, names: Sequence[str]) -> Outlines:
    """One YOLO label file: a class number, then x y pairs from 0 to 1, on each line."""
    limits.require_within(path.stat().st_size, limits.FILE_BYTES, "bytes", path.name)
    shapes = []
    with _malformed(path.name):
        for fields in filter(None, map(str.split, path.read_text("utf-8-sig").splitlines())):
            number, corners = int(float(fields[0])), np.array(fields[1:], float)
            if len(corners) < 6:
                raise ValueError("it holds boxes, not outlines")
            if len(corners) % 2 or not (np.abs(corners - 0.5) < 0.6).all():
                raise ValueError("coordinates must be x y pairs from 0 to 1")
            name = names[number] if 0 <= number < len(names) else str(number)
            shapes.append((name, str(number), corners.tolist()))
    return Outlines(path.name, path.name, None, tuple(shapes), _draw_yolo)


def _draw_yolo(corners: Sequence[float], size: Size) -> Region:
    return _fill([np.reshape(corners, (-1, 2)) * size[::-1]], size)


def yolo_names(files: Sequence[Path]) -> list[str]:
    """Class names from the export's `data.yaml` or `classes.txt`, if it has one."""
    for path in files:
        with _malformed(path.name):
            if path.name.casefold() in ("classes.txt", "obj.names"):
                return list(map(label_name, path.read_text("utf-8-sig").strip().splitlines()))
            if path.suffix.casefold() in (".yaml", ".yml"):
                content = yaml.safe_load(path.read_bytes())
                if isinstance(content, dict) and (names := content.get("names")):
                    return [label_name(names[number]) for number in range(len(names))]
    return []
