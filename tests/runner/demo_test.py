"""The demo treats a picture's file as `weft run` does: demo_test.py DEMO."""

import os
import sys
from pathlib import Path

from pictures import photo
from PIL import Image, ImageCms
from tap import main, run

DEMO = Path(sys.argv[1]).resolve()


def test_the_profile_is_kept_and_the_input_is_spared():
    os.environ["HL_VK_DEVICE_TYPE"] = "gpu"  # As in ./dev.
    os.environ["LSAN_OPTIONS"] = "detect_leaks=0"  # Vulkan's drivers leak.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photo().save("in.jpg", icc_profile=profile)
    run(DEMO, "out", "in.jpg")
    assert Image.open("out/smoothed.png").info["icc_profile"] == profile
    before = Path("out/smoothed.png").read_bytes()
    assert "would replace it" in run(DEMO, "out", "./out/smoothed.png", code=1)
    assert Path("out/smoothed.png").read_bytes() == before


main(globals())
