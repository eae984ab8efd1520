//! The Python names that a pickle of tensors may use. Any other is refused where it is met.

use std::io;

use crate::DType;
use crate::io::file::invalid;

/// Each element type's name in PyTorch, and its own class of storage if it has one.
const TYPES: [(&str, Option<&str>, DType); 15] = [
    ("bool", Some("BoolStorage"), DType::Bool),
    ("int8", Some("CharStorage"), DType::I8),
    ("int16", Some("ShortStorage"), DType::I16),
    ("int32", Some("IntStorage"), DType::I32),
    ("int64", Some("LongStorage"), DType::I64),
    ("uint8", Some("ByteStorage"), DType::U8),
    ("uint16", None, DType::U16),
    ("uint32", None, DType::U32),
    ("uint64", None, DType::U64),
    ("float16", Some("HalfStorage"), DType::F16),
    ("bfloat16", Some("BFloat16Storage"), DType::Bf16),
    ("float32", Some("FloatStorage"), DType::F32),
    ("float64", Some("DoubleStorage"), DType::F64),
    ("complex64", Some("ComplexFloatStorage"), DType::Complex32),
    ("complex128", Some("ComplexDoubleStorage"), DType::Complex64),
];

/// A tensor of one of these is listed, and is an error only when it is asked for.
const UNREADABLE_TYPES: [&str; 7] = [
    "complex32",
    "float4_e2m1fn_x2",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
];

/// An element type, or PyTorch's name for one that tensors here cannot hold.
pub(super) type ElementType = Result<DType, &'static str>;

#[derive(Clone, Copy)]
pub(super) enum Global {
    OrderedDict,
    /// Takes a storage, an offset, a shape, strides, `requires_grad`, hooks, and perhaps flags.
    RebuildTensor,
    /// The same, with an element type before the flags.
    RebuildTypedTensor,
    /// Takes a tensor first.
    RebuildParameter,
    /// Makes a tensor that has attributes. Takes a function, a class, the function's arguments, and the attributes.
    RebuildFromType,
    TensorClass,
    Storage(DType),
    ElementType(ElementType),
}

impl Global {
    pub fn find(module: &str, name: &str) -> io::Result<Self> {
        let found = match (module, name) {
            ("collections", "OrderedDict") => Some(Self::OrderedDict),
            ("torch._utils", "_rebuild_tensor_v2") => Some(Self::RebuildTensor),
            ("torch._utils", "_rebuild_tensor_v3") => Some(Self::RebuildTypedTensor),
            ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state") => Some(Self::RebuildParameter),
            ("torch._tensor", "_rebuild_from_type_v2") => Some(Self::RebuildFromType),
            ("torch", "Tensor") => Some(Self::TensorClass),
            ("torch.storage", "UntypedStorage") => Some(Self::Storage(DType::U8)),
            ("torch", _) => Self::of_type(name),
            _ => None,
        };
        found.ok_or_else(|| {
            let full = String::from_iter(module.chars().chain(['.']).chain(name.chars()).take(200));
            invalid(format_args!("holds {full:?}, not only plain tensors; save a `state_dict()` instead"))
        })
    }

    fn of_type(name: &str) -> Option<Self> {
        if let Some(&(own, _, dtype)) = TYPES.iter().find(|&&(own, storage, _)| own == name || storage == Some(name)) {
            return Some(if own == name { Self::ElementType(Ok(dtype)) } else { Self::Storage(dtype) });
        }
        UNREADABLE_TYPES.into_iter().find(|&own| own == name).map(|own| Self::ElementType(Err(own)))
    }
}
