"""Frames of any library give one model, and their columns are matched by name."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import gpuens
from gpuens.check import same_model
from gpuens.data.tables import read_table
from tests.helpers import RF, classifier, regressor, sales_frame

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

FRAME, Y = sales_frame(400)
FORMS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow_dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "category": lambda frame: frame.astype({"city": "category"}),
    "other_units": lambda frame: frame.astype({"day": "M8[ms]", "wait": "m8[ns]"}),
    "dates": lambda frame: frame.assign(day=frame.day.dt.date),
    "spelt_dates": lambda frame: frame.assign(day=frame.day.dt.strftime("%Y-%m-%d")),
    "spelt_times": lambda frame: frame.assign(day=frame.day.dt.strftime(" %Y-%m-%dT%H:%M:%S.0").fillna("")),
    "padded_text": lambda frame: frame.assign(city=frame.city.where(frame.paid, " " + frame.city + "\t")),
    "decimals": lambda frame: frame.assign(price=[Decimal(str(price)) for price in frame.price]),
    "spelt_numbers": lambda frame: frame.assign(price=[f" {price}" if price > 0 else "" for price in frame.price]),
    "sparse_column": lambda frame: frame.astype({"count": "Sparse[int]"}),
    "odd_index": lambda frame: frame.set_axis(np.arange(len(frame))[::-1] // 2),
    "polars": pl.from_pandas,
    "polars_category": lambda frame: pl.from_pandas(frame).cast({"city": pl.Categorical, "day": pl.Date}),
    "polars_enum": lambda frame: pl.from_pandas(frame).cast({"city": pl.Enum(["x", *frame.city.dropna().unique()])}),
    "arrow": pa.table,
    "arrow_chunks": lambda frame: pa.concat_tables(
        [pa.table(part.astype({"city": "category"})) for part in (frame[:3], frame[3:])]
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_one_model(form):
    frame, expected = FRAME.copy(), regressor(RF).fit(FRAME, Y)
    model = regressor(RF).fit(FORMS[form](frame), Y)
    assert same_model(model, expected)
    assert list(model.feature_names_in_) == list(FRAME)
    assert_array_equal(expected.predict(FORMS[form](frame)), model.predict(FRAME))
    pd.testing.assert_frame_equal(frame, FRAME)


def test_columns_of_every_kind_are_learned(device):
    model = regressor(RF, n_estimators=4, device=device).fit(FRAME[:300], Y[:300])
    assert model.score(FRAME[300:], Y[300:]) > 0.6
    assert model.feature_importances_.min() > 0.02


def test_rows_as_lists_mean_what_the_frame_does():
    rows = FRAME.astype(object).to_numpy().tolist()
    assert same_model(regressor(RF).fit(rows, Y), regressor(RF).fit(FRAME, Y))


@pytest.mark.parametrize(
    "make", [pd.Series, pd.Categorical, pl.Series, pa.array, lambda y: pa.chunked_array([y]), list]
)
def test_labels_may_come_in_any_container(make):
    labels = np.where(np.median(Y) < Y, "high", "low").tolist()
    model = classifier(RF).fit(FRAME, make(labels))
    assert same_model(model, classifier(RF).fit(FRAME, np.array(labels)))
    assert list(model.classes_) == ["high", "low"]


@pytest.mark.parametrize("form", ["nullable", "polars", "arrow"])
def test_columns_are_matched_by_name(form):
    model = regressor(RF).fit(FRAME, Y)
    assert_array_equal(model.predict(FORMS[form](FRAME.assign(note="x").iloc[:, ::-1])), model.predict(FRAME))
    with pytest.raises(ValueError, match=r"lacks these columns.*: 'price', 'day'"):
        model.predict(FORMS[form](FRAME.rename(columns={"price": "Price"}).drop(columns="day")))


def test_numbered_columns_are_matched_too():
    frame = FRAME.set_axis(range(FRAME.shape[1]), axis=1)
    model = regressor(RF).fit(frame, Y)
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(frame))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_column_with_nothing_in_it_has_any_type(read):
    """A CSV reader has to guess the type of such a column."""

    def table(text):
        return read(io.StringIO("size,city\n" + text))

    model = regressor(RF, bootstrap=False).fit(table("1,Oslo\n1,Lima\n1,\n,Oslo\n"), [1, 2, 3, 4])
    assert_allclose([*model.predict(table("1,\n")), *model.predict(table(",Oslo\n"))], [3, 4])
    model.fit(table("1,\n2,\n"), [1, 2])
    assert_allclose(model.predict(table("1,Oslo\n2,Lima\n")), [1, 2])
    assert_allclose(model.predict(table("1,7\n2,8\n")), [1, 2])


def test_an_instant_is_the_same_in_any_zone():
    frame = pd.DataFrame({"at": pd.date_range("2026-03-28", periods=60, freq="h", tz="Europe/Oslo")})
    model = regressor(RF, bootstrap=False).fit(frame, np.arange(60))
    moved = frame.assign(at=frame["at"].dt.tz_convert("Asia/Tokyo"))
    for table in moved, moved.astype(object), moved.astype(str), pl.from_pandas(moved), pa.table(moved):
        assert_allclose(model.predict(table), np.arange(60))
    with pytest.raises(ValueError, match=r"'at'.*held times with a zone in the fit, and now holds .* no zone"):
        model.predict(frame.assign(at=frame["at"].dt.tz_localize(None)))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"price": "1,50"}, "'price'.*held numbers in the fit, and now holds '1,50'"),
        ({"day": "01/02/2026"}, "'day'.*now holds '01/02/2026'"),
        ({"day": "2026-02-30"}, "'day'.*now holds '2026-02-30'"),
        ({"day": ["2026-01-02", "7"] * 200}, "'day'.*now holds '7'"),
        ({"day": 3}, "'day'.*now holds numbers"),
        ({"city": 3}, "'city'.*levels were text"),
        ({"price": np.inf}, "infinity.*column 'price'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_has_changed_its_kind_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        regressor(RF).fit(FRAME, Y).predict(FRAME.assign(**change))


@pytest.mark.parametrize(
    "frame, message",
    [
        (pd.DataFrame([[1, 2]] * 2, columns=["a", "a"]), "several columns named 'a'"),
        (pd.DataFrame({"a": [datetime.date(2026, 1, 1), "soon"]}), "'a'.*mixes"),
        (pd.DataFrame({"a": [[1], [2]]}), "'a'"),
        (pl.DataFrame({"a": [[1], [2]]}), "'a'.*must be one value"),
        (pd.DataFrame({"a": [1j, 2]}), "'a'.*complex"),
        (pl.LazyFrame({"a": [1, 2]}), "Collect it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_frame_that_cannot_be_read_is_refused(frame, message):
    with pytest.raises((TypeError, ValueError), match=message):
        regressor(RF).fit(frame, [0, 1])


@pytest.mark.parametrize(
    "values, example",
    [
        (FRAME.day.dt.strftime("%d/%m/%Y"), r"\d\d/\d\d/2026"),
        (FRAME.day.dt.strftime("%d %B %Y"), r"\d\d \w+ 2026"),
        ((FRAME.price * 1000).map("${:,.2f}".format, na_action="ignore"), r"\$[\d,.]+"),
        (FRAME.price.astype(object).where(FRAME.price > 0, "#DIV/0!").astype(str), "#DIV/0!"),
    ],
    ids=["day_first", "month_names", "money", "error_cell"],
)
def test_text_that_may_be_numbers_or_dates_is_named(values, example):
    with pytest.warns(UserWarning, match=f"Column 'x' is text such as '{example}'.*convert the column") as caught:
        regressor(RF).fit(pd.DataFrame({"x": values}), Y)
    assert caught[0].filename == __file__


def test_threads_share_the_columns_of_a_long_frame_to_the_same_effect():
    rng, n_rows = np.random.default_rng(0), 70_000
    codes = rng.integers(40, size=(3, n_rows))
    frame = pd.DataFrame({f"text {at}": np.char.add("level ", own.astype(str)) for at, own in enumerate(codes)})
    frame = frame.assign(first=rng.normal(size=n_rows), second=rng.normal(size=n_rows))
    y = rng.normal(size=(40, 40))[codes[0], codes[1]] + frame["first"] + np.sin(codes[2]) > 0
    one, three = (
        gpuens.BoostedTreesClassifier(n_estimators=2, n_jobs=n_jobs).fit(frame, y, eval_set=[(frame, y)])
        for n_jobs in (1, 3)
    )
    assert one._schema.summaries is not None and one.evals_result_ == three.evals_result_
    assert_array_equal(one.predict_proba(frame), three.predict_proba(frame))
    assert one.best_score_ == pytest.approx(log_loss(y, one.predict_proba(frame)), rel=1e-12)
    with pytest.raises(ValueError, match="Column 'first' of X"):
        three.predict(frame.assign(first="a", second="b"))


@pytest.mark.parametrize(
    "types", [("Float32", "Float32"), ("Int32", "Float32"), ("Int64", "Int32"), ("Int64", "Float64")]
)
def test_a_polars_frame_of_plain_numbers_is_read_whole(types):
    values = {"a": [2**24 + 1, None, 3, -4], "b": [1, 2, None, 2**30 + 1]}
    frame = pl.DataFrame(values).cast(dict(zip(values, (getattr(pl, name) for name in types), strict=True)))
    assert_array_equal(read_table(frame).numbers(), np.array(frame.rows(), float))
