//! C++ assertions that the kernels' declarations are those of `arguments.rs`.

use crate::arguments::{CONSTANTS, ENUMERATORS, KERNELS, STRUCTS};

/// A translation unit with all kernels, which compiles only if both sides agree.
pub(crate) fn generate_checked_module() -> String {
    let mut conditions = Vec::new();
    for (name, value) in CONSTANTS.iter().chain(ENUMERATORS) {
        conditions.push(format!("{name} == {value}"));
    }
    for (name, size, fields) in STRUCTS {
        conditions.push(format!("sizeof({name}) == {size}"));
        for (field, offset, size, is_float) in *fields {
            let element = format!("std::remove_extent_t<decltype({name}::{field})>");
            conditions.extend([
                format!("offsetof({name}, {field}) == {offset}"),
                format!("sizeof({name}::{field}) == {size}"),
                format!("std::is_floating_point_v<{element}> == {is_float}"),
            ]);
        }
    }
    for (name, argument) in KERNELS {
        conditions.push(format!("std::is_same_v<decltype({name}), void({argument})>"));
    }
    let assert = |condition| format!("static_assert({condition}, \"arguments.rs has {condition}\");\n");
    let assertions: String = conditions.iter().map(assert).collect();
    format!("#include <stddef.h>\n#include \"module.cu\"\n{assertions}")
}
