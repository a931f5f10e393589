//! What messages, statistics and reports call warpcc's own steps. A tool goes by its own name.

const TITLES: &[(&str, &str)] = &[
    ("check-headers", "check header sources"),
    ("check-ir", "check header use"),
    ("compare-ir", "compare with plain parse"),
    ("drop-device-bodies", "strip kernel bodies"),
    ("embed-fatbin", "embed GPU code"),
    ("empty fatbin", "placeholder GPU code"),
    ("give-way", "defer device link"),
    ("load for check", "load header to compare"),
    ("merge-depfiles", "write depfile"),
    ("module-id", "name device module"),
    ("parse for check", "parse header to compare"),
    ("ptx-header", "set PTX version"),
    ("scan-dependencies", "list included files"),
    ("splice-depfile", "list header files"),
    ("split-modules", "extract device code"),
    ("write-text", "write header text"),
];

pub fn of(name: &str) -> &str {
    TITLES.iter().find(|(own, _)| *own == name).map_or(name, |(_, title)| title)
}
