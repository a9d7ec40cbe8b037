//! The agent's ring, under every interleaving and every reordering that loom allows.

use std::sync::Arc;

/// The ring is compiled here a second time, over this type of word.
type Word = loom::sync::atomic::AtomicU64;

#[allow(dead_code, reason = "the test needs a part")]
#[path = "../../../backends/agent/protocol/ring.rs"]
mod ring;

#[test]
fn messages_arrive_whole_and_in_order_through_a_ring_that_wraps() {
    loom::model(|| {
        let memory: Arc<[Word]> = (0..ring::HEADER_WORDS + 4).map(|_| Word::new(0)).collect();
        let (mut writer, mut reader) =
            (ring::Writer::new(memory.clone()).unwrap(), ring::Reader::new(memory).unwrap());
        let writing = loom::thread::spawn(move || {
            let mut sent = Vec::new();
            for message in [[1, 2, 3], [4, 5, 6], [7, 8, 9]] {
                if writer.has_room(3) {
                    writer
                        .write(3, |cursor| message.into_iter().for_each(|word| cursor.push(word)));
                    sent.extend(message);
                }
            }
            sent
        });
        let mut received = Vec::new();
        for _ in 0..2 {
            reader.read(|unread| received.extend(unread));
            assert_eq!(received.len() % 3, 0);
        }
        let sent = writing.join().unwrap();
        reader.read(|unread| received.extend(unread));
        assert_eq!(received, sent);
    });
}
