//! What decoding asks of the driver.

use tensor::{Device, Graph};
use tensor_tests::decoder::Decoder;

use crate::machine::{CARD, Counts, Machine, counted};

#[test]
fn a_token_is_one_replay() {
    Machine::default().run(|| {
        let (mut expected, mut graph) =
            (Decoder::new(Device::Cpu), Graph::new(CARD, Decoder::new(CARD), Decoder::step));
        for position in 0..16 {
            let counts = counted(|| graph.replay().unwrap());
            // The upload is the random stream's position.
            assert!(position < 2 || counts == Counts { replays: 1, uploads: 1, ..Counts::default() }, "{counts:?}");
            expected.step();
            assert_eq!(graph.token.item(), expected.token.item());
        }
    });
}
