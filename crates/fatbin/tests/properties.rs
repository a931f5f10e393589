//! What must hold for any container and any PTX text.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpcc_fatbin::{
    Arch, Compression, DeviceCode, Fatbin, Image, ImageName, Kind, PtxVersion, Suffix, Writer,
    prune, ptx,
};

type OwnedImage = (Kind, Arch, Vec<u8>);

fn arch() -> impl Strategy<Value = Arch> {
    let suffix = prop::sample::select(vec![Suffix::None, Suffix::Specific, Suffix::Family]);
    (88..93_u32, suffix).prop_map(|(number, suffix)| Arch { number, suffix })
}

fn images() -> impl Strategy<Value = Vec<OwnedImage>> {
    let ptx = (arch(), 0..60_usize).prop_map(|(arch, lines)| {
        let text = format!(".version 8.1\n.target {arch}\n{}", "ret;\n".repeat(lines));
        (Kind::Ptx, arch, text.into_bytes())
    });
    let unknown = (257..u16::MAX, arch(), prop::collection::vec(any::<[u8; 8]>(), 0..5))
        .prop_map(|(code, arch, words)| (Kind::Unknown(code), arch, words.concat()));
    prop::collection::vec(prop_oneof![3 => ptx, 1 => unknown], 0..6)
}

fn writer() -> impl Strategy<Value = Writer> {
    let compression =
        prop::sample::select(vec![Compression::None, Compression::Lz4, Compression::Zstd]);
    let text = |length| prop::collection::vec(b' '..b'~', length);
    (prop::option::of(text(1..20)), text(0..20), any::<bool>(), compression).prop_map(
        |(identifier, options, debug, compression)| {
            let ptxas_options = String::from_utf8(options).unwrap();
            Writer { identifier, ptxas_options, debug, compression, ..Writer::default() }
        },
    )
}

fn write<'a>(writer: &Writer, images: impl IntoIterator<Item = &'a OwnedImage>) -> Vec<u8> {
    let image = |(kind, arch, bytes): &'a OwnedImage| Image { kind: *kind, arch: *arch, bytes };
    writer.write(&images.into_iter().map(image).collect::<Vec<_>>()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read_back(writer in writer(), images in images()) {
        let bytes = write(&writer, &images);
        let mut read = Vec::new();
        for entry in Fatbin::parse(&bytes).unwrap().entries() {
            assert_eq!(entry.identifier(), writer.identifier.as_deref());
            assert_eq!(entry.is_debug(), writer.debug);
            if entry.kind() == Kind::Ptx {
                assert_eq!(entry.options().unwrap_or_default(), writer.ptxas_options.as_bytes());
                assert_eq!(entry.ptx_version(), Some(PtxVersion::new(8, 1)));
            }
            read.push((entry.kind(), entry.arch(), entry.contents().unwrap().into_owned()));
        }
        assert_eq!(read, images);
    }

    #[test]
    fn every_truncation_is_an_error_with_an_offset(
        writer in writer(), images in images(), cut in any::<prop::sample::Index>(),
    ) {
        let bytes = write(&writer, &images);
        let length = cut.index(bytes.len());
        assert!(Fatbin::parse(&bytes[..length]).unwrap_err().offset.unwrap() <= length);
    }

    #[test]
    fn containers_are_found_between_padding(
        modules in prop::collection::vec((images(), 0..20_usize), 1..4),
    ) {
        let (mut file, mut offsets) = (Vec::new(), Vec::new());
        for (images, padding) in &modules {
            offsets.push(file.len());
            file.extend(write(&Writer::default(), images));
            file.resize(file.len() + padding, 0);
        }
        let found: Vec<_> = DeviceCode::scan(&file).unwrap().plain.iter().map(Fatbin::offset).collect();
        assert_eq!(found, offsets);
    }

    #[test]
    fn pruning_equals_never_adding(writer in writer(), images in images(), kept in arch()) {
        let pruned = prune(&write(&writer, &images), &[ImageName { kind: Kind::Ptx, arch: kept }]);
        let staying = images.iter().filter(|(kind, arch, _)| *kind != Kind::Ptx || *arch == kept);
        assert_eq!(pruned.unwrap().bytes, write(&writer, staying));
    }

    #[test]
    fn ptx_is_whole_only_between_statements(cut in any::<prop::sample::Index>()) {
        let header = ".version 8.1\n.target sm_80\n.address_size 64\n";
        let kernel = ".visible .entry k(.param .u64 p) { { ret; } /* } */ .pragma \"}\"; }";
        let is_whole = |text: &str| {
            let module = DeviceCode::scan(text.as_bytes()).unwrap().modules().next().unwrap();
            module.images().all(|image| image.verify(text.as_bytes()).is_ok())
        };
        assert!(is_whole(&format!("{header}{kernel}\n.file 1 \"k.cu\"")));
        assert!(!is_whole(&format!("{header}{kernel}{}", &kernel[..1 + cut.index(kernel.len() - 1)])));
    }

    #[test]
    fn only_the_version_directive_is_rewritten(
        before in prop::collection::vec(prop::sample::select(vec![
            "// .version 1.0\n", "/* .version 2.0\n*/", "\r\n", "\t ",
        ]), 0..5),
        has_mark in any::<bool>(), target in arch(), major in 1..20_u16, minor in 0..12_u16,
    ) {
        let before = format!("{}{}", if has_mark { "\u{feff}" } else { "" }, before.concat());
        let text = |version| format!("{before}.version {version}\r\n.target {target}, debug\r\n");
        let version = PtxVersion::new(major, minor);
        let new = ptx::with_version(text(PtxVersion::new(8, 8)).as_bytes(), version).unwrap();
        assert_eq!(new, text(version).as_bytes());
        assert_eq!(ptx::Header::parse(&new), Ok(ptx::Header { version, target, debug: true }));
    }
}
