"""Compares the logits that `llm --logits FILE` wrote with those of MLX, which computes in f32.

For each line of FILE, it prints the error relative to the logits' norm, the largest difference,
and the token that each side chooses.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx.utils import tree_map_with_path
from mlx_lm.utils import hf_repo_to_path, load_model


def through_mxfp4(name: str, weight: Any) -> Any:
    if ".layers." not in name or weight.ndim != 2:
        return weight
    codes, scales = mx.quantize(weight.astype(mx.bfloat16), mode="mxfp4")
    return mx.dequantize(codes, scales, mode="mxfp4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logits", type=Path, metavar="FILE")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--mxfp4", action="store_true")
    arguments = parser.parse_args()

    mx.disable_compile()
    folder = Path(arguments.model)
    model, _ = load_model(
        folder if folder.is_dir() else hf_repo_to_path(arguments.model)
    )
    if arguments.mxfp4:
        model.update(tree_map_with_path(through_mxfp4, model.parameters()))
    model.set_dtype(mx.float32)

    steps = [json.loads(line) for line in arguments.logits.read_text().splitlines()]
    # One pass over a sequence gives the logits after each of its prefixes.
    after: dict[tuple[int, ...], Any] = {}
    for tokens in (tuple(step["tokens"]) for step in reversed(steps)):
        if tokens not in after:
            rows = model(mx.array([tokens]))[0]
            after.update({tokens[: end + 1]: rows[end] for end in range(len(tokens))})

    print("relative largest ours theirs")
    for step in steps:
        ours, theirs = mx.array(step["logits"]), after[tuple(step["tokens"])]
        relative = mx.linalg.norm(ours - theirs) / mx.linalg.norm(theirs)
        largest = mx.abs(ours - theirs).max()
        print(
            f"{relative:.5f} {largest:.4f} {ours.argmax().item()} {theirs.argmax().item()}"
        )


if __name__ == "__main__":
    main()
