//! Stating a crate's released items, so that the suite stops compiling when one goes or changes shape.

/// `items` are paths that must exist. A `struct` has just these fields and an `enum` just these
/// variants, since programs build and match them. `fields` and `impl` list what may be added to.
macro_rules! released {
    ($library:ident items { $($($item:ident)::+),* } $($kind:tt ($($path:ident)::+) $members:tt)*) => {
        $(#[allow(unused_imports)] use ::$library::$($item)::+ as _;)*
        $(const _: () = {
            use ::$library::$($path)::+ as Released;
            released!(@$kind $members Released);
        };)*
    };
    (@struct { $($field:tt),* } $type:ident) => {
        let _ = |$type { $($field: _),* }: $type| ();
    };
    (@fields { $($field:tt),* } $type:ident) => {
        let _ = |$type { $($field: _,)* .. }: $type| ();
    };
    (@enum { $($variant:ident),* } $type:ident) => {
        let _ = |($($type::$variant { .. })|*): $type| ();
    };
    (@impl { $($member:ident),* } $type:ident) => {
        $(let _ = &$type::$member;)*
    };
}
