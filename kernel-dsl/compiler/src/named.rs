//! Enums whose variants users spell out.

/// Declares a field-less enum with `ALL`, `name`, `from_name`, `FromStr` and `Display`.
macro_rules! named_enum {
    ($(#[$doc:meta])* $enum:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $enum {
            $(#[doc = concat!("`", $name, "`.")] $(#[$variant_doc])* #[serde(rename = $name)] $variant),*
        }

        impl $enum {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The spelling that users write.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }

            /// The variant with this spelling.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::str::FromStr for $enum {
            type Err = String;

            /// Ignores case, and spaces at the ends.
            fn from_str(text: &str) -> std::result::Result<Self, String> {
                Self::from_name(&text.trim().to_lowercase())
                    .ok_or_else(|| format!("the choices are {}", [$($name),*].join(", ")))
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

pub(crate) use named_enum;
