"""Records one small matrix in each quantized spelling of safetensors, and the floats that its reference unpacks it to.

compressed-tensors and ModelOpt quantize, pack and unpack their own. DeepSeek's block FP8 is unpacked by PyTorch.
colibri's forms are packed here, by the table of its formats.
"""

import hashlib
import math
from importlib import import_module
from importlib.metadata import version

import safetensors.torch
import seeded
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization import QuantizationArgs, QuantizationConfig, QuantizationScheme
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

ROWS, WIDTH = 10, 128
FP8, FP4, INT4 = {"num_bits": 8, "type": "float"}, {"num_bits": 4, "type": "float"}, {"num_bits": 4, "type": "int"}
E4M3, E8M0 = {"scale_dtype": torch.float8_e4m3fn}, {"scale_dtype": torch.uint8}

# (name, format, arguments, the scales' dtype before packing, the width). Blocks are partial at both edges.
COMPRESSED = [
    ("fp8-block", "float-quantized", FP8 | {"strategy": "block", "block_structure": [4, 32]}, torch.bfloat16, 80),
    ("fp8-channel", "float-quantized", FP8 | {"strategy": "channel"}, torch.float16, 48),
    ("fp8-tensor", "float-quantized", FP8 | {"strategy": "tensor"}, torch.float32, 48),
    ("mxfp8", "mxfp8-quantized", FP8 | E8M0 | {"strategy": "group", "group_size": 32}, torch.float32, 64),
    ("int4-32", "pack-quantized", INT4 | {"strategy": "group", "group_size": 32}, torch.bfloat16, WIDTH),
    ("int4-64", "pack-quantized", INT4 | {"group_size": 64, "actorder": "weight"}, torch.float16, WIDTH),
    ("int4-channel", "pack-quantized", INT4 | {"strategy": "channel"}, torch.float32, 96),
    ("mxfp4", "mxfp4-pack-quantized", FP4 | E8M0 | {"strategy": "group", "group_size": 32}, torch.float32, WIDTH),
    ("nvfp4", "nvfp4-pack-quantized", FP4 | E4M3 | {"strategy": "tensor_group", "group_size": 16}, torch.float32, 80),
]


def random_matrix(width):
    """Magnitudes vary along both axes, so that no two scales are alike."""
    torch.manual_seed(width)
    return torch.randn(ROWS, width) * torch.logspace(-2, 0, ROWS)[:, None] * torch.logspace(-1, 0, width)


def largest_in_cells(weight, rows, columns):
    return torch.nn.functional.max_pool2d(weight.abs()[None], (rows, columns), ceil_mode=True)[0]


def case(name, config, tensors, floats):
    stored = safetensors.torch.save({f"m.{key}": tensor.contiguous() for key, tensor in tensors.items()})
    digest = hashlib.sha256((floats.float() + 0.0).numpy().astype("<f4").tobytes()).hexdigest()  # -0 becomes 0
    return {"name": name, "width": floats.shape[1], "config": config, "sha256_of_floats": digest, "file": stored.hex()}


def unpacked(tensors, scheme):
    """decompress() rounds to the scales' dtype, and NVFP4 to BF16. This keeps to F32, as sluice does."""
    scale, factor = tensors["weight_scale"], tensors.get("weight_global_scale")
    if factor is not None:
        rows, half_width = tensors["weight_packed"].shape
        codes = unpack_fp4_from_uint8(tensors["weight_packed"], rows, 2 * half_width, dtype=torch.float32)
        return dequantize(codes, scale.float(), args=scheme.weights, global_scale=factor, dtype=torch.float32)
    widened = {"weight_scale": scale.float() if scale.is_floating_point() else scale}
    return BaseCompressor.get_value_from_registry(scheme.format).decompress(tensors | widened, scheme)["weight"].float()


def unpacked_blocks(codes, scale, rows, columns):
    spread = scale.repeat_interleave(rows, -2).repeat_interleave(columns, -1)
    return codes.float() * spread[..., : codes.shape[-2], : codes.shape[-1]]


def unpacked_mxfp4(codes, exponents):
    rows, half_width = codes.shape
    values = unpack_fp4_from_uint8(codes.view(torch.uint8), rows, 2 * half_width, dtype=torch.float32)
    return unpacked_blocks(values, exponents.view(torch.float8_e8m0fnu).float(), 1, 32)


def unpacked_flat(codes, scales, shape):
    """colibri's int8 and int4, where groups divide the rows."""
    if len(codes) == math.prod(shape):
        numbers = codes.view(torch.int8).float()
    else:
        numbers = torch.stack([codes & 15, codes >> 4], -1).float() - 8
    return (numbers.reshape(len(scales), -1) * scales[:, None]).reshape(shape)


def compressed_case(name, form, arguments, scale_dtype, width):
    weight, args = random_matrix(width), QuantizationArgs(**arguments)
    scheme = QuantizationScheme(targets=["Linear"], weights=args, format=form)
    cell = args.block_structure or (ROWS if args.strategy == "tensor" else 1, args.group_size or width)
    largest = largest_in_cells(weight, *cell)
    factor = generate_gparam(weight.min(), weight.max()) if args.strategy == "tensor_group" else None
    scale = calculate_qparams(-largest, largest, args, global_scale=factor)[0].to(scale_dtype)
    state = {"weight": weight, "weight_scale": scale.reshape(1) if args.strategy == "tensor" else scale}
    compressor = BaseCompressor.get_value_from_registry(form)
    tensors = compressor.compress(state | ({} if factor is None else {"weight_global_scale": factor}), scheme)
    config = QuantizationConfig(config_groups={"group_0": scheme}, format=form, quantization_status="compressed")
    return case(name, {"quantization_config": config.model_dump(mode="json")}, tensors, unpacked(tensors, scheme))


def deepseek_case():
    weight, rows, columns = random_matrix(80), 4, 32
    scale = largest_in_cells(weight, rows, columns) / 448
    codes = (weight / unpacked_blocks(torch.ones_like(weight), scale, rows, columns)).to(torch.float8_e4m3fn)
    floats = unpacked_blocks(codes, scale, rows, columns)
    config = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [rows, columns]}
    tensors = {"weight": codes, "weight_scale_inv": scale}
    return case("deepseek", {"text_config": {"quantization_config": config}}, tensors, floats)


def deepseek4_cases():
    config = {"quant_method": "fp8", "fmt": "e4m3", "scale_fmt": "ue8m0", "weight_block_size": [4, 32]}
    weight = random_matrix(96)
    scale = (largest_in_cells(weight, 4, 32) / 448).log2().ceil().exp2()
    codes = (weight / unpacked_blocks(torch.ones_like(weight), scale, 4, 32)).to(torch.float8_e4m3fn)
    tensors = {"weight": codes, "scale": scale.to(torch.float8_e8m0fnu)}
    yield case("deepseek4-fp8", {"quantization_config": config}, tensors, unpacked_blocks(codes, scale, 4, 32))
    codes = torch.randint(-128, 128, (ROWS, 48), dtype=torch.int8)
    scale = torch.randint(118, 130, (ROWS, 3), dtype=torch.uint8).view(torch.float8_e8m0fnu)
    tensors = {"weight": codes, "scale": scale}
    yield case("deepseek4-fp4", {"quantization_config": config}, tensors, unpacked_mxfp4(codes, scale))


def colibri_case(bits, width, group):
    """Its config is still the source's."""
    weight, top = random_matrix(width), 2 ** (bits - 1) - 1
    scale = largest_in_cells(weight, 1, group) / top
    numbers = (weight / unpacked_blocks(torch.ones_like(weight), scale, 1, group)).round().to(torch.int8)
    stored = numbers.view(torch.uint8) if bits == 8 else (numbers + 8).to(torch.uint8)
    codes = stored if bits == 8 else stored[:, 0::2] | stored[:, 1::2] << 4
    config = {"quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}}
    tensors = {"weight": codes.flatten(), "weight.qs": scale.flatten()}
    return case(f"colibri-int{bits}-{group}", config, tensors, unpacked_blocks(numbers, scale, 1, group))


def giants_cases():
    return [*deepseek4_cases(), colibri_case(8, 96, 96), colibri_case(4, 96, 96), colibri_case(4, 160, 64)]


def modelopt_case():
    vars(torch.jit).setdefault("script", lambda function: function)  # ModelOpt's import needs it; new PyTorch lacks it
    quantized_tensors = import_module("modelopt.torch.quantization.qtensor")
    packed, scale, factor = quantized_tensors.NVFP4QTensor.quantize(random_matrix(80), 16)
    floats = packed.dequantize(torch.float32, scale=scale, double_scale=factor, block_sizes={-1: 16})
    tensors = {"weight": packed._quantized_data, "weight_scale": scale, "weight_scale_2": factor}
    entry = case("modelopt", {}, tensors | {"input_scale": torch.tensor(0.5)}, floats)
    return entry | {"hf_quant_config": {"quantization": {"quant_algo": "NVFP4", "group_size": 16}}}


if __name__ == "__main__":
    cases = [compressed_case(*row) for row in COMPRESSED] + [deepseek_case(), modelopt_case()] + giants_cases()
    oracle = ", ".join(f"{name} {version(name)}" for name in ("compressed-tensors", "nvidia-modelopt", "torch"))
    seeded.write_fixture("packed_matrices.json", {"oracle": oracle, "rows": ROWS}, cases)
