//! The element types that shaders compute in.

use nd4r_array::DType::{self, *};

/// What a type is computed in. It is never a narrower one: the other 64-bit types are left to the CPU.
pub(crate) fn wgsl_type(dtype: DType) -> Option<&'static str> {
    Some(match dtype {
        Bool => "bool",
        U8 | U16 | U32 => "u32",
        I8 | I16 | I32 => "i32",
        I64 => "i64",
        F16 | BF16 | F32 => "f32",
        _ => return None,
    })
}

pub(crate) fn is_float(dtype: DType) -> bool {
    wgsl_type(dtype) == Some("f32")
}

/// `value` rounded or wrapped to a type that is narrower than the one that it is computed in.
pub(crate) fn rounded(value: String, dtype: DType) -> String {
    if dtype.size() < 4 && dtype != Bool { format!("decode_{dtype}(encode_{dtype}({value}))") } else { value }
}
