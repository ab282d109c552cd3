import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_holds_the_shipped_spaces_and_the_page(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    spaces = {f"compalign_ray/search_spaces/{path.name}" for path in (ROOT / "search_spaces").glob("*.yaml")}
    assert "compalign_ray/search_spaces/demo.yaml" in spaces
    pages = {str(path.relative_to(ROOT)) for path in (ROOT / "compalign_ray").rglob("*.html")}
    assert "compalign_ray/report/page.html" in pages
    assert spaces | pages <= set(zipfile.ZipFile(wheel).namelist())
