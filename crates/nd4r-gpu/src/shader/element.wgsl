// Elements to and from their bits. Decoding ignores the bits above an element, and encoding clears them.

fn decode_bool(bits: u32) -> bool { return (bits & 0xffu) != 0u; }

fn encode_bool(x: bool) -> u32 { return u32(x); }

fn decode_uint8(bits: u32) -> u32 { return bits & 0xffu; }

fn encode_uint8(x: u32) -> u32 { return x & 0xffu; }

fn decode_uint16(bits: u32) -> u32 { return bits & 0xffffu; }

fn encode_uint16(x: u32) -> u32 { return x & 0xffffu; }

fn decode_uint32(bits: u32) -> u32 { return bits; }

fn encode_uint32(x: u32) -> u32 { return x; }

fn decode_int8(bits: u32) -> i32 { return i32(bits << 24u) >> 24u; }

fn encode_int8(x: i32) -> u32 { return u32(x) & 0xffu; }

fn decode_int16(bits: u32) -> i32 { return i32(bits << 16u) >> 16u; }

fn encode_int16(x: i32) -> u32 { return u32(x) & 0xffffu; }

fn decode_int32(bits: u32) -> i32 { return i32(bits); }

fn encode_int32(x: i32) -> u32 { return u32(x); }

fn decode_int64(bits: vec2u) -> i64 { return i64((u64(bits.y) << 32u) | u64(bits.x)); }

fn encode_int64(x: i64) -> vec2u { return vec2u(u32(x), u32(x >> 32u)); }

fn decode_float32(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn encode_float32(x: f32) -> u32 { return bitcast<u32>(x); }

fn decode_bfloat16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }

fn encode_bfloat16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    let nearest = bits + 0x7fffu + ((bits >> 16u) & 1u);
    return select(nearest, bits | 0x400000u, (bits & 0x7fffffffu) > 0x7f800000u) >> 16u;
}

// The built-in conversions may flush subnormal numbers, round toward zero and lose infinity.
fn decode_float16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let wide = select(normal, bitcast<u32>(f32(size) * 0x1p-24f), size < 0x400u);
    return bitcast<f32>(wide | ((bits & 0x8000u) << 16u));
}

fn encode_float16(x: f32) -> u32 {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    var bits = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    bits = select(bits, u32(round(abs(x) * 0x1p24f)), size < 0x38800000u);
    return select(bits, 0x7e00u, size > 0x7f800000u) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}
