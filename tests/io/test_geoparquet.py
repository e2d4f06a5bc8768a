import geopandas as gpd
import pytest
import shapely
from pandas.testing import assert_frame_equal
from pyproj import CRS

import fieldfit as ff
from fieldfit.io.tables import as_frame

POINTS = [shapely.Point(5.1, 52), None, shapely.Point(5.2, 52.5)]


@pytest.mark.parametrize("crs", [4326, None, "+proj=tmerc +lon_0=5.5 +ellps=GRS80"])
@pytest.mark.parametrize(
    ("shapes", "encoding"),
    [(POINTS, "WKB"), (POINTS, "geoarrow"), (shapely.buffer(POINTS, 1), "WKB")],
)
def test_the_file_gives_what_the_frame_gives(tmp_path, crs, shapes, encoding):
    frame = gpd.GeoDataFrame({"zinc": [1.5, 2.5, 4.0]}, geometry=list(shapes), crs=crs)
    frame.to_parquet(tmp_path / "a.parquet", geometry_encoding=encoding)
    found = ff.read(tmp_path / "a.parquet")
    assert_frame_equal(found, as_frame(frame))
    assert (crs and CRS(found.attrs["crs"])) == frame.crs
    assert ("crs" in found.attrs) == bool(crs)


def test_another_encoding_is_refused(tmp_path):
    frame = gpd.GeoDataFrame(geometry=[shapely.box(0, 0, 1, 1)])
    frame.to_parquet(tmp_path / "a.parquet", geometry_encoding="geoarrow")
    with pytest.raises(ff.InputError, match="geometry_encoding='WKB'"):
        ff.read(tmp_path / "a.parquet")
