import os

import pytest

pytest.register_assert_rewrite(f"{__package__}.sessions")


@pytest.fixture(autouse=True, scope="package")
def library():
    """The provider's path. A build may lack it, unless ROIKIT_REQUIRE names it."""
    import roikit.onnx

    try:
        return roikit.onnx.library_path()
    except RuntimeError as error:
        if "onnxruntime" in os.environ.get("ROIKIT_REQUIRE", ""):
            raise
        pytest.skip(str(error))
