//! Pairing the ends of ranges, and interning stacks.

use gpuscope::profile::*;

const MAIN: RangeKey = RangeKey::Pushed { thread: 1, domain: 0 };

fn end(ranges: &mut OpenRanges<&'static str>, key: RangeKey) -> Option<(&'static str, SpanId)> {
    ranges.end(key).map(|range| (range.name, range.parent))
}

#[test]
fn pushed_ranges_nest_within_their_thread_and_domain() {
    let other_thread = RangeKey::Pushed { thread: 2, domain: 0 };
    let other_domain = RangeKey::Pushed { thread: 1, domain: 5 };
    let mut ranges = OpenRanges::default();
    let outer = ranges.begin(MAIN, "outer", 1, 10).id;
    ranges.begin(other_thread, "thread", 2, 11);
    ranges.begin(other_domain, "domain", 1, 12);
    ranges.begin(MAIN, "inner", 1, 13);
    assert_eq!(end(&mut ranges, other_domain), Some(("domain", SpanId(0))));
    assert_eq!(end(&mut ranges, other_thread), Some(("thread", SpanId(0))));
    assert_eq!(end(&mut ranges, MAIN), Some(("inner", outer)));
    assert_eq!(end(&mut ranges, MAIN), Some(("outer", SpanId(0))));
    assert_eq!(end(&mut ranges, MAIN), None);
}

#[test]
fn a_started_range_goes_by_its_id_and_keeps_its_first_thread() {
    let mut ranges = OpenRanges::default();
    ranges.begin(MAIN, "pushed", 1, 10);
    ranges.begin(RangeKey::Started { id: 8 }, "first", 1, 11);
    ranges.begin(RangeKey::Started { id: 9 }, "second", 2, 12);
    let first = ranges.end(RangeKey::Started { id: 8 }).unwrap();
    assert_eq!((first.name, first.thread, first.parent), ("first", 1, SpanId(0)));
    let unended: Vec<_> = ranges.take_unended().iter().map(|range| range.name).collect();
    assert_eq!(unended, ["pushed", "second"]);
    assert!(ranges.take_unended().is_empty());
}

#[test]
fn an_unrecorded_range_takes_its_own_pop_and_is_nobodys_parent() {
    let mut ranges = OpenRanges::default();
    ranges.begin_unrecorded(MAIN);
    let outer = ranges.begin(MAIN, "outer", 1, 10).id;
    ranges.begin_unrecorded(MAIN);
    ranges.begin(MAIN, "inner", 1, 11);
    let ends = [(); 4].map(|()| end(&mut ranges, MAIN));
    assert_eq!(ends, [Some(("inner", outer)), None, Some(("outer", SpanId(0))), None]);
    ranges.begin_unrecorded(MAIN);
    assert!(ranges.take_unended().is_empty());
}

#[test]
fn a_range_that_ends_out_of_order_leaves_those_inside_it_open() {
    let mut ranges = OpenRanges::default();
    ranges.begin(MAIN, "outer", 1, 10);
    let middle = ranges.begin(MAIN, "middle", 1, 11).id;
    ranges.begin_unrecorded(MAIN);
    ranges.begin(MAIN, "inner", 1, 12);
    assert_eq!(ranges.end_where(MAIN, |range| range.name == "middle").unwrap().id, middle);
    let ends = [(); 3].map(|()| end(&mut ranges, MAIN));
    assert_eq!(ends, [Some(("inner", middle)), None, Some(("outer", SpanId(0)))]);
}

#[test]
fn stacks_share_their_frames_and_their_prefixes() {
    let mut interner = StackInterner::default();
    let mut batch = Batch::default();
    let stacks = [[1, 2], [1, 3], [1, 2]].map(|lines| {
        lines.into_iter().fold(StackId(0), |prefix, line| {
            let frame = interner.frame(LabelId(1), LabelId(2), line, &mut batch);
            interner.stack(prefix, frame, &mut batch)
        })
    });
    assert_eq!(stacks, [2, 3, 2].map(StackId));
    assert_eq!(batch.definitions.len(), 3 + 3);
}
