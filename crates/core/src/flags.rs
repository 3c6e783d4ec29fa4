//! Declares each option once. Its CLI flag, URL parameter, JavaScript option and form field derive from that.

use std::{fmt::Display, ops::RangeInclusive, slice, str::FromStr};

use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::{
    Error, Result,
    text::{parse_choice, parse_decimal, parse_integer, parse_list},
};

/// Declares a struct of options, with `Default`, `clap::Args`, `FORM_FIELDS` and conversions to and from text.
///
/// Options are grouped under their `--help` headings. A flag's name is its field's in kebab case, and its help is the
/// doc comment. These optional clauses follow the type, in this order:
///
/// | clause | meaning |
/// |---|---|
/// | `default(value)` or `default[a, b]` | The default, if it is not the type's, or if `--help` must show it |
/// | `range(min..=max)` | The range that `check_ranges` requires of the value, or of each item |
/// | `parse(function)` | Replaces [`FlagValue::parse`] |
/// | `unset(text)` | The text of `None`, which is otherwise empty |
/// | `arg(...)` | Further arguments of clap's `arg` attribute |
/// | `form(position, label, hint)` | The option's [`FormField`] |
///
/// Fields under `internal` are neither flags nor serialised.
macro_rules! declare_flags {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($heading:literal {$(
                $(#[$help:meta])+
                $field:ident: $type:ty
                $(, default($default:expr))?
                $(, default[$($default_item:expr),+])?
                $(, range($range:expr))?
                $(, parse($parse:expr))?
                $(, unset($unset:literal))?
                $(, arg($($argument:tt)+))?
                $(, form($position:literal, $label:literal, $hint:literal))?;
            )+})+
        }
        $(internal { $($(#[$internal_doc:meta])+ $internal:ident: $internal_type:ty;)+ })?
    ) => {
        $(#[$attribute])*
        #[cfg_attr(feature = "cli", derive(clap::Args))]
        pub struct $name {
            $($(
                $(#[$help])+
                #[cfg_attr(feature = "cli", arg(
                    long,
                    help_heading = $heading,
                    value_delimiter = <$type as $crate::flags::FlagValue>::DELIMITER,
                    $(default_value_t = $default,)?
                    $(default_values_t = [$($default_item),+],)?
                    $($($argument)+)?
                ))]
                pub $field: $type,
            )+)+
            $($(
                $(#[$internal_doc])+
                #[serde(skip)]
                #[cfg_attr(feature = "cli", arg(skip))]
                pub $internal: $internal_type,
            )+)?
        }

        const _: () = {
            use $crate::flags::{FlagValue, FormField, first_of, flag_name};

            impl Default for $name {
                fn default() -> Self {
                    Self {
                        $($($field: first_of!($($default,)? $(vec![$($default_item),+],)? Default::default()),)+)+
                        $($($internal: Default::default(),)+)?
                    }
                }
            }

            impl $name {
                /// The options that the page's forms show.
                pub const FORM_FIELDS: &[FormField] = &[$($($(
                    FormField { position: $position, ..FormField::new::<$type>(flag_name!($field), $label, $hint) },
                )?)+)+];

                /// Parses `text` into the flag `name`. Returns `false` if there is no such flag.
                pub fn set_flag(&mut self, name: &str, text: &str) -> $crate::Result<bool> {
                    $($(if name == flag_name!($field) {
                        self.$field = first_of!($($parse,)? FlagValue::parse)(name, text)?;
                        return Ok(true);
                    })+)+
                    Ok(false)
                }

                /// Returns every flag's name and its value as text, in the order of declaration.
                pub fn list_flags(&self) -> Vec<(&'static str, String)> {
                    vec![$($((flag_name!($field), self.$field.format(first_of!($($unset,)? "")))),+),+]
                }

                fn check_ranges(&self) -> $crate::Result<()> {
                    $($($($crate::flags::check_range(flag_name!($field), self.$field.as_items(), $range)?;)?)+)+
                    Ok(())
                }
            }
        };
    };
}

/// Expands to its first argument, so that a later one is the fallback for an omitted clause.
macro_rules! first_of {
    ($first:expr $(, $fallback:expr)*) => {
        $first
    };
}

/// Expands to a field's name in kebab case, as a `&'static str`.
macro_rules! flag_name {
    ($field:ident) => {{
        const BYTES: [u8; stringify!($field).len()] = $crate::flags::to_kebab_case(stringify!($field));
        const NAME: &str = if let Ok(name) = str::from_utf8(&BYTES) { name } else { unreachable!() };
        NAME
    }};
}

pub(crate) use declare_flags;
pub(crate) use first_of;
pub(crate) use flag_name;

/// Returns the `N` bytes of `name`, with hyphens for underscores.
pub(crate) const fn to_kebab_case<const N: usize>(name: &str) -> [u8; N] {
    let (mut bytes, mut index) = ([0; N], 0);
    while index < N {
        bytes[index] = if name.as_bytes()[index] == b'_' { b'-' } else { name.as_bytes()[index] };
        index += 1;
    }
    bytes
}

/// The description of an option's control in the page's forms.
#[derive(Clone, Copy)]
pub struct FormField {
    pub name: &'static str,
    pub label: &'static str,
    pub hint: &'static str,
    /// The position in the form, counted from 1.
    pub position: usize,
    /// Returns the values of a drop-down list, or none for a text input.
    pub list_choices: fn() -> Vec<String>,
}

impl FormField {
    /// Describes the control for a value of type `T`.
    pub const fn new<T: FlagValue>(name: &'static str, label: &'static str, hint: &'static str) -> Self {
        let list_choices = if T::DELIMITER.is_none() { T::Item::list_variants } else { Vec::new };
        Self { name, label, hint, position: 1, list_choices }
    }
}

/// The type of an option: a [`Scalar`], an optional one, or a list of them.
pub trait FlagValue: Sized {
    /// The type of each item.
    type Item: Scalar;
    /// The separator of a list's items.
    const DELIMITER: Option<char> = None;

    /// Parses `text`. An error names the flag `name`.
    fn parse(name: &str, text: &str) -> Result<Self>;

    /// Returns the items, of which an unset option has none.
    fn as_items(&self) -> &[Self::Item];

    /// Returns the text that [`Self::parse`] accepts, or `unset_text` if there are no items.
    fn format(&self, unset_text: &str) -> String {
        if self.as_items().is_empty() { unset_text.into() } else { self.as_items().iter().join(",") }
    }
}

/// A single value of an option.
pub trait Scalar: Display + Sized {
    /// Parses `text`. An error names the flag `name`.
    fn parse_scalar(name: &str, text: &str) -> Result<Self>;

    /// Returns every valid value, or none if the value is free text.
    fn list_variants() -> Vec<String> {
        Vec::new()
    }
}

/// An enum whose variants are an option's values.
pub trait FlagEnum: FromStr + IntoEnumIterator + Display {}

impl<T: Scalar> FlagValue for T {
    type Item = T;

    fn parse(name: &str, text: &str) -> Result<Self> {
        T::parse_scalar(name, text)
    }

    fn as_items(&self) -> &[T] {
        slice::from_ref(self)
    }
}

impl<T: Scalar> FlagValue for Option<T> {
    type Item = T;

    fn parse(name: &str, text: &str) -> Result<Self> {
        (!text.trim().is_empty()).then(|| T::parse_scalar(name, text.trim())).transpose()
    }

    fn as_items(&self) -> &[T] {
        self.as_slice()
    }
}

impl<T: Scalar> FlagValue for Vec<T> {
    type Item = T;
    const DELIMITER: Option<char> = Some(',');

    fn parse(name: &str, text: &str) -> Result<Self> {
        parse_list(text).iter().map(|item| T::parse_scalar(name, item)).collect()
    }

    fn as_items(&self) -> &[T] {
        self
    }
}

impl<T: FlagEnum> Scalar for T {
    fn parse_scalar(name: &str, text: &str) -> Result<Self> {
        parse_choice(name, text)
    }

    fn list_variants() -> Vec<String> {
        T::iter().map(|variant| variant.to_string()).collect()
    }
}

/// Implements [`Scalar`] for each type with its parser.
macro_rules! impl_scalar {
    ($($type:ty => $parse:expr),+) => {$(
        impl $crate::flags::Scalar for $type {
            fn parse_scalar(name: &str, text: &str) -> $crate::Result<Self> {
                $parse(name, text)
            }
        }
    )+};
}

pub(crate) use impl_scalar;

impl_scalar!(usize => parse_integer, u32 => parse_integer, f64 => parse_float);
impl_scalar!(String => |_, text: &str| Ok(text.into()));

impl Scalar for bool {
    /// Blank text is true, as in the URL `?drop-missing`.
    fn parse_scalar(_: &str, text: &str) -> Result<Self> {
        Ok(!matches!(text, "false" | "no" | "0"))
    }

    fn list_variants() -> Vec<String> {
        vec!["false".into(), "true".into()]
    }
}

/// Accepts a decimal comma.
fn parse_float(name: &str, text: &str) -> Result<f64> {
    let to_error = || Error::InvalidSetting(format!("{name} takes a number, not \"{text}\""));
    parse_decimal(&text.replace(',', ".")).ok_or_else(to_error)
}

/// Returns an error that names `name` if one of `values` is outside `range`.
pub(crate) fn check_range<T: PartialOrd + Display>(name: &str, values: &[T], range: RangeInclusive<T>) -> Result<()> {
    let Some(value) = values.iter().find(|value| !range.contains(value)) else { return Ok(()) };
    Err(Error::InvalidSetting(format!("{name} must be from {} to {}, not {value}", range.start(), range.end())))
}
