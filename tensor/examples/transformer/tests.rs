use super::*;

const LINE: &str = "It reads the bytes, and scores the next. Déjà vu.\n";

#[test]
fn a_run_that_is_resumed_takes_the_same_steps() {
    let (folder, text) = (tempfile::tempdir().unwrap(), LINE.repeat(5).into_bytes());
    let options = |steps: usize, name: &str| {
        let checkpoint = Some(folder.path().join(name));
        Options { text: PathBuf::new(), steps, batch: 1, checkpoint, device: Device::Cpu }
    };
    let losses =
        [(3, "whole"), (1, "parts"), (3, "parts")].map(|own| train(&options(own.0, own.1), &text).unwrap().losses);
    assert!(losses[0] == losses[2] && losses[0][2] < losses[0][0], "{losses:?}");
    let [whole, parts] = ["whole", "parts"].map(|name| SafeTensors::open(folder.path().join(name)).unwrap());
    assert_eq!(whole.get::<f32, R2>("model.table").unwrap(), parts.get::<f32, R2>("model.table").unwrap());

    let error = train(&options(4, "parts"), &text[1..]).err().unwrap();
    assert!(error.to_string().contains("another text"), "{error}");
}

#[test]
fn a_text_reads_the_same_however_it_was_saved() {
    let (folder, text) = (tempfile::tempdir().unwrap(), LINE.repeat(5));
    let read = |bytes: &[u8]| {
        std::fs::write(folder.path().join("text"), bytes).unwrap();
        read_text(&folder.path().join("text")).map_err(|error| error.to_string())
    };
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(read(marked.as_bytes()).unwrap(), text.as_bytes());
    assert_eq!(read(&Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes))).unwrap(), text.as_bytes());
    assert!(read(LINE.as_bytes()).unwrap_err().contains("needs over 128"));
    assert!(read(&[0x80; 200]).unwrap_err().contains("is not UTF-8"));
}

#[test]
#[ignore = "it needs a card, or the stand-in for one"]
fn a_card_replays_the_cpus_steps() {
    let losses = [Device::Cpu, Device::Cuda(0)].map(|device| {
        let options = Options { text: PathBuf::new(), steps: 5, batch: 1, checkpoint: None, device };
        Tensor::from_iter(train(&options, LINE.repeat(5).as_bytes()).unwrap().losses)
    });
    assert_close!(losses[0], losses[1], atol = 1e-4);
    assert_eq!(Device::Cuda(0).stats().replays, 3);
}
