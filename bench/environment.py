"""Settings that lowbit and its peers read only once, so they are made before any is loaded."""

import argparse
import os
import sys

# ONNX Runtime and XNNPACK have no such switch.
AVX2_CAPS = {
    "LOWBIT_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # OpenVINO reads it too.
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def add_avx2_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--avx2",
        action="store_true",
        help="cap lowbit at AVX2, and every peer but ONNX Runtime and XNNPACK, which cannot be",
    )


def prepare(*, avx2: bool) -> None:
    # A benchmark reports to nobody. OpenVINO does without its telemetry if that cannot be imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None
    if avx2:
        os.environ.update(AVX2_CAPS)
        print("Capped at AVX2, except ONNX Runtime and XNNPACK, which use all the CPU has.")
