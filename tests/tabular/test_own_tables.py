import numpy as np
import pandas as pd
import pytest
import shap

import xaicore
from xaicore.errors import InputError
from xaicore.tables import read_table
from xaicore.tabular import rating_files
from xaicore.tabular.template import spread_sample, template_bytes

nan = np.nan
TRAIN = pd.DataFrame(
    {
        "case": [f"c{n}" for n in range(60)],
        "Amount": np.r_[nan, np.arange(59) * 1.5],
        "Channel": ["web", "Web ", "branch", None] * 15,
        "Outcome": ["pay", "hold", "refer"] * 20,
    }
)
ROWS = TRAIN[:3]
RATINGS = pd.DataFrame({" CHANNEL": [1, nan], "case": ["c2", "c0"], "amount": [-2, 0]})


def build(**changes):
    options = {
        "label": "outcome",
        "rows": ROWS,
        "ratings": RATINGS,
        "id": "case",
        "positive": "Pay",
    } | changes
    return xaicore.table_data(options.pop("train", TRAIN), **options)


def test_columns_match_by_name_and_rows_by_id():
    data = build()
    assert (data.classes, data.target) == (("hold", "pay", "refer"), 1)
    assert [level.lower() for level in data.schema.categories["Channel"]] == ["branch", "web"]
    np.testing.assert_array_equal(data.x, [[nan, 1], [0, 1], [1.5, 0]])
    np.testing.assert_array_equal(data.ratings, [[0, nan], [nan, nan], [-2, 1]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ratings": RATINGS.drop(columns="case")}, "identifies its rows by 'case'"),
        ({"ratings": RATINGS.assign(case=["c2", "c9"])}, "doesn't: 'c9'"),
        ({"ratings": RATINGS.assign(case="c2")}, "repeats the id 'c2'"),
        ({"ratings": RATINGS.rename(columns={"amount": "amuont"})}, "'amuont'"),
        ({"ratings": RATINGS.assign(amount=["high", "0"])}, "'high' is not a number"),
        ({"ratings": RATINGS.assign(amount=[5, 3])}, "scale is unclear"),
        ({"ratings": np.zeros((3, 5))}, "5 unnamed columns"),
        ({"ratings": RATINGS.assign(amuont=["1", "x"])}, "'amuont'"),
        ({"ratings": RATINGS.assign(who=["A", None]), "rater": "who"}, "row 1 has no 'who'"),
        ({"ratings": RATINGS.assign(**{"Amount (value)": [3, nan]})}, "shows another 'Amount'"),
        ({"ratings": RATINGS.assign(**{"Channel (value)": "web"})}, "shows another 'Channel'"),
        ({"signed": False}, "negative ratings"),
        ({"positive": None}, "Say which class"),
        ({"label": "Result"}, "no column 'Result'"),
        ({"id": None}, "like ids"),
        ({"rows": ROWS.drop(columns="Amount")}, "no column 'Amount'"),
        ({"rows": ROWS.assign(Outcome="void")}, "no training row has: 'void'"),
        ({"train": TRAIN.assign(Amount=[*range(59), "12 kg"])}, "'12 kg' is not a number"),
        ({"train": TRAIN.assign(Outcome=["a", "b", None] * 20)}, "row 2 has no"),
    ],
)
def test_a_mismatch_is_named_not_guessed(changes, message):
    with pytest.raises(InputError, match=message):
        build(**changes)


def test_levels_with_a_word_and_declared_codes_are_categories():
    train = TRAIN.assign(Children=["0", "1", "2", "3+"] * 15, Branch=[10, 2] * 30)
    data = build(
        train=train, rows=train[:3], ratings=RATINGS.assign(Remark="unsure"), categories=["branch"]
    )
    assert data.schema.categories["Children"] == ("0", "1", "2", "3+")
    assert data.schema.categories["Branch"] == ("2", "10")
    assert "categories because of '3+'" in data.notes[0] and "'Remark'" in data.notes[1]


def test_row_labels_are_never_taken_for_other_numbers(tmp_path):
    rows, file = TRAIN.drop(columns="case"), tmp_path / "ratings.csv"

    def rated(text, table):
        file.write_text(text)
        return build(train=table, rows=table, ratings=file, id=None).ratings[:3, 0].tolist()

    with pytest.raises(InputError, match="from 0 or from 1"):
        rated('"",Amount\n1,-1\n2,2\n3,3\n', rows)
    with pytest.raises(InputError, match="same id column"):
        rated(",Amount\n0,-1\n1,2\n2,3\n", rows.assign(id=range(59, -1, -1)))
    assert rated(",Amount\n2,3\n0,-1\n1,2\n", rows) == [-1, 2, 3]
    assert rated("row (from 0),Amount\n2,3\n1,-2\n", rows)[1:] == [-2, 3]


def test_a_shuffled_index_counts_as_ids():
    rows = TRAIN.drop(columns="case")
    data = build(
        train=rows,
        rows=rows.loc[[7, 4]],
        ratings=pd.DataFrame({"Amount": [-1, 2]}, [4, 7]),
        id=None,
    )
    assert (data.ids, data.ratings[:, 0].tolist()) == (("7", "4"), [2, -1])


def test_matching_an_array_by_position_is_said_aloud():
    assert "by their order" in build(ratings=-np.ones((3, 2))).notes[0]


def test_rated_rows_of_a_single_table_leave_training():
    data = build(rows=None)
    assert {"c0", "c2"} <= set(data.ids)
    assert len(data.train_x) + len(data.x) == 60
    assert 1.5 not in data.train_x[:, 0]


def test_ratings_without_a_sign_are_importances():
    data = build(ratings=RATINGS.assign(amount=[2, 0]))
    assert not data.signed
    assert "importance only" in data.notes[0]


def test_raters_are_averaged_and_their_agreement_reported():
    first = pd.DataFrame({"id": range(30), "a": 1, "b": -1})
    second = first.assign(b=1)
    stacked = pd.concat(
        [first.assign(who="Rater 1"), second.assign(who="Rater 2")], ignore_index=True
    )
    for audit in (
        xaicore.score_attributions(first, [first, second]),
        xaicore.score_attributions(first, stacked, rater="who"),
    ):
        assert audit.arrays["ratings"][0].tolist() == [1, 0]
        assert audit.tables["raters"].set_index("metric").loc["cosine", "median"] == 0.5


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_filled_template_reads_back_as_ratings(tmp_path, suffix):
    unrated = build(rows=None, ratings=None)
    (tmp_path / f"blank{suffix}").write_bytes(template_bytes(unrated, suffix, rows=6))
    sheet = read_table(tmp_path / f"blank{suffix}")
    sheet.assign(Amount=-1).to_csv(tmp_path / "filled.csv", index=False)
    rated = build(rows=None, ratings=tmp_path / "filled.csv")
    assert rated.training_digest == unrated.training_digest
    assert {rated.ids[row] for row in np.flatnonzero(rated.ratings[:, 0] == -1)} == set(
        sheet["case"]
    )
    assert np.isnan(rated.ratings[:, 1]).all()


def test_the_sample_to_rate_takes_classes_in_turn():
    data = xaicore.load_table_data("demo-screening")
    sample = spread_sample(data, 20)
    assert len(set(sample)) == 20
    assert data.y[sample].sum() == 10


def stored_table(folder):
    TRAIN.to_csv(folder / "train.csv", index=False)
    (folder / "dataset.toml").write_text(
        'train="train.csv"\nlabel="Outcome"\nid="case"\npositive="pay"\nsigned=true'
    )
    return xaicore.load_table_data(folder)


def test_a_file_uploaded_again_is_not_a_second_rater(tmp_path):
    data, file = stored_table(tmp_path), tmp_path / "filled.csv"
    for count, level in ((5, 1), (20, 2)):
        TRAIN[["case"]][:count].assign(Amount=level, Channel=0).to_csv(file, index=False)
        rating_files.add_ratings_file(tmp_path, data, "Rater 1", file)
    rated = xaicore.load_table_data(tmp_path)
    assert rated.raters is None and np.nansum(rated.ratings) == 40
    with pytest.raises(InputError, match="count them twice"):
        rating_files.add_ratings_file(tmp_path, rated, "Rater 2", file)
    rating_files.delete_ratings(tmp_path, "rater 1")
    assert xaicore.load_table_data(tmp_path).ratings is None


def test_typed_ratings_are_stored_and_export(tmp_path):
    data = stored_table(tmp_path)
    for item, level in ((data.ids[0], 1), (data.ids[1], 0), (data.ids[0], 3)):
        rating_files.save_rating(
            tmp_path, data, "Rater 1", item, {"Amount": level, "Channel": None}
        )
    exported = rating_files.all_ratings(xaicore.load_table_data(tmp_path))
    assert exported[["case", "Amount"]].to_numpy().tolist() == [[data.ids[0], 3], [data.ids[1], 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [('trian="a.csv"', "Use train"), ("train=a.csv", "not valid"), ('label="y"', "needs a line")],
)
def test_a_mistyped_toml_file_is_explained(tmp_path, text, message):
    (tmp_path / "d.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        xaicore.load_table_data(tmp_path / "d.toml")


def test_a_shap_explanation_of_several_classes_needs_its_class_named():
    ratings = pd.DataFrame({"b": [1, -2], "a": [3, 1]})
    values = ratings[["a", "b"]].to_numpy(float)
    explanation = shap.Explanation(
        np.stack([-values, values], axis=2), np.zeros((2, 2)), feature_names=["a", "b"]
    )
    with pytest.raises(InputError, match="explains 2 classes"):
        xaicore.score_attributions(explanation, ratings)
    audit = xaicore.score_attributions(explanation, ratings, positive=1)
    np.testing.assert_allclose(audit.series["given", "given", "cosine"], 0, atol=1e-12)


def test_everything_that_needs_no_ratings_works_without_them():
    audit = xaicore.audit_table(
        build(rows=None, ratings=None), models=["forest"], explainers=["treeshap-int", "ig"]
    )
    assert [finding.rule for finding in audit.findings] == ["unrated"]
    assert audit.summary.empty
    assert audit.arrays["forest/treeshap-int"].shape == (12, 2)
    assert "needs gradients" in audit.tables["not_applicable"]["reason"][0]
    assert "No row is rated yet" in xaicore.report_html(audit)


def test_remarks_beside_attributions_change_no_score():
    ratings = pd.DataFrame({"id": ["x", "y"], "a": [3, 1], "b": [-1, 2]})
    audit = xaicore.score_attributions(ratings.assign(Remarks="checked"), ratings)
    np.testing.assert_allclose(audit.series["given", "given", "cosine"], 0, atol=1e-12)
    assert "'Remarks'" in audit.manifest["settings"]["notes"][0]
