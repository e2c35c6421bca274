//! The macros with which `arguments.rs` mirrors the kernels' declarations.
//!
//! The build script includes both files, and turns the tables that the macros leave into
//! `static_assert`s, so they may use nothing but `std`.

use std::marker::PhantomData;

/// A value that a kernel's argument can hold.
pub(crate) trait Field: Copy {
    const IS_FLOAT: bool = false;

    /// Writes it to the start of `bytes`. Padding is left as it is.
    fn write(&self, bytes: &mut [u8]);
}

macro_rules! impl_field {
    ($($number:ty: $is_float:literal),*) => {$(
        impl Field for $number {
            const IS_FLOAT: bool = $is_float;

            #[inline]
            fn write(&self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_ne_bytes());
            }
        }
    )*};
}
impl_field!(u32: false, i32: false, u64: false, f32: true, f64: true);

impl<T: Field, const N: usize> Field for [T; N] {
    const IS_FLOAT: bool = T::IS_FLOAT;

    fn write(&self, bytes: &mut [u8]) {
        for (index, element) in self.iter().enumerate() {
            element.write(&mut bytes[index * size_of::<T>()..]);
        }
    }
}

/// An address on the device, as kernels take it. The default is null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Pointer<T>(pub(crate) u64, PhantomData<T>);

impl<T> Pointer<T> {
    pub(crate) const NULL: Self = Self::new(0);

    pub(crate) const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    pub(crate) fn add(self, count: usize) -> Self {
        Self::new(self.0 + (count * size_of::<T>()) as u64)
    }

    pub(crate) fn cast<U>(self) -> Pointer<U> {
        Pointer::new(self.0)
    }
}

impl<T> Default for Pointer<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T: Copy> Field for Pointer<T> {
    fn write(&self, bytes: &mut [u8]) {
        self.0.write(bytes);
    }
}

/// A kernel that takes an `A`.
#[derive(Clone, Copy)]
pub(crate) struct Kernel<A> {
    pub(crate) name: &'static str,
    pub(crate) argument: PhantomData<A>,
}

/// A field's name, offset and size, and whether it is a float.
pub(crate) type FieldLayout = (&'static str, usize, usize, bool);

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(crate) const $name: $type = $value;)*

        #[allow(dead_code, reason = "the build script reads it")]
        pub(crate) const CONSTANTS: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}

macro_rules! enums {
    ($($name:ident { $first:ident = $first_constant:ident, $($variant:ident = $constant:ident,)* })*) => {
        $(
            #[derive(Clone, Copy, Default, PartialEq, Eq)]
            #[repr(u32)]
            pub(crate) enum $name {
                #[default]
                $first,
                $($variant,)*
            }

            impl Field for $name {
                fn write(&self, bytes: &mut [u8]) {
                    (*self as u32).write(bytes);
                }
            }
        )*

        #[allow(dead_code, reason = "the build script reads it")]
        pub(crate) const ENUMERATORS: &[(&str, u64)] = &[$(
            (stringify!($first_constant), 0),
            $((stringify!($constant), $name::$variant as u64),)*
        )*];
    };
}

macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy, Default)]
            #[repr(C)]
            pub(crate) struct $name {
                $(pub(crate) $field: $type,)*
            }

            impl Field for $name {
                #[inline]
                fn write(&self, bytes: &mut [u8]) {
                    $(self.$field.write(&mut bytes[std::mem::offset_of!(Self, $field)..]);)*
                }
            }
        )*

        /// Each struct's name, size and fields.
        #[allow(dead_code, reason = "the build script reads it")]
        pub(crate) const STRUCTS: &[(&str, usize, &[FieldLayout])] = &[$((
            stringify!($name),
            size_of::<$name>(),
            &[$((
                stringify!($field),
                std::mem::offset_of!($name, $field),
                size_of::<$type>(),
                <$type as Field>::IS_FLOAT,
            )),*],
        )),*];
    };
}

macro_rules! kernels {
    ($($constant:ident = $name:ident($argument:ident);)*) => {
        $(pub(crate) const $constant: Kernel<$argument> = Kernel {
            name: stringify!($name),
            argument: std::marker::PhantomData,
        };)*

        /// Each kernel's name, and that of its argument's type.
        pub(crate) const KERNELS: &[(&str, &str)] = &[$((stringify!($name), stringify!($argument))),*];
    };
}

pub(crate) use {constants, enums, kernels, structs};
