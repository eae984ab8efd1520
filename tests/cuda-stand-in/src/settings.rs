//! The machine that the environment asks for.

use std::sync::LazyLock;

pub struct Settings {
    pub cards: usize,
    /// The bytes of each card.
    pub capacity: usize,
    pub driver: usize,
    pub is_dry: bool,
    pub spoilt_captures: usize,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    cards: number("STAND_IN_CARDS", 1),
    capacity: number("STAND_IN_MIB", 80 << 10) << 20,
    driver: number("STAND_IN_DRIVER", 13000),
    is_dry: number("STAND_IN_DRY", 0) == 1,
    spoilt_captures: number("STAND_IN_SPOILT", 0),
});

fn number(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}
