//! Stands in for NVIDIA's fatbinary where a toolkit has none.

use std::ffi::OsString;

use warpcc_fatbin::{self as fatbin, Compress, Compression, Writer};

use crate::builtins::io::{Outcome, read, write};
use crate::model::{Builtin, Image};

pub const WRITE: Builtin = Builtin { name: "fatbinary", run: write_fatbin };

fn write_fatbin(args: &[OsString]) -> Outcome {
    // Every driver reads LZ4.
    let mut writer = Writer { compression: Compression::Lz4, ..Writer::default() };
    let (mut images, mut output) = (Vec::new(), None);
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match Image::parse(arg) {
            Some(image) => images.push((read(&image.file)?, image)),
            None if arg == "--create" => output = args.next(),
            None => set_option(&mut writer, &arg.to_string_lossy())?,
        }
    }
    let images: Vec<fatbin::Image> = images
        .iter()
        .map(|(bytes, image)| fatbin::Image { kind: image.kind, arch: image.arch, bytes })
        .collect();
    let bytes = writer.write(&images).map_err(|error| error.to_string())?;
    write(output.ok_or("no output was named")?, bytes)
}

fn set_option(writer: &mut Writer, arg: &str) -> Outcome<()> {
    let option = arg.trim_start_matches('-');
    match option.split_once('=').unwrap_or((option, "")) {
        ("cuda", "") | ("compress", "true") => {}
        (bits @ ("32" | "64"), "") => writer.is_64_bit = bits == "64",
        ("g", "") => writer.debug = true,
        ("ident", name) => writer.identifier = Some(name.into()),
        ("cmdline", options) => writer.ptxas_options = options.into(),
        ("compress-all", "") => writer.compress = Compress::All,
        ("compress", "false") | ("compress-mode", "none") => writer.compression = Compression::None,
        ("compress-mode", "speed" | "default") => writer.compression = Compression::Lz4,
        ("compress-mode", "balance") => writer.compression = Compression::Zstd,
        ("compress-mode", "size") => {
            (writer.compression, writer.compress, writer.zstd_level) =
                (Compression::Zstd, Compress::All, 19);
        }
        _ => {
            return Err(format!(
                "there is no fatbinary here, and warpcc's own writer does not take {arg}"
            ));
        }
    }
    Ok(())
}
