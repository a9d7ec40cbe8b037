use gpuscope::backends::{OpenOptions, Registry, unavailable};
use gpuscope::{Error, ErrorKind};

fn registry() -> Registry {
    let mut registry = Registry::empty();
    registry
        .register("absent", |_| Err(Error::unavailable("no driver").with_remedy("install one")));
    registry.register("first", unavailable::open);
    registry.register_on_request("fake", unavailable::open);
    registry.register("second", unavailable::open);
    registry
}

fn choosing(name: &str) -> OpenOptions {
    OpenOptions { backend: Some(name.into()), ..OpenOptions::default() }
}

#[test]
fn probing_goes_in_order_and_returns_each_refusal() {
    let probe = registry().probe_all(&OpenOptions::default());
    assert_eq!(
        probe.opened.iter().map(|opened| &opened.name).collect::<Vec<_>>(),
        ["first", "second"]
    );
    let [refusal] = &probe.refused[..] else { panic!("{:?}", probe.refused) };
    assert_eq!((refusal.name.as_str(), refusal.error.remedy()), ("absent", Some("install one")));
}

#[test]
fn a_chosen_backend_is_the_only_one_tried() {
    let probe = registry().probe(&choosing("FAKE")).unwrap();
    assert_eq!(
        (probe.opened.len(), probe.opened[0].name.as_str(), probe.refused.len()),
        (1, "fake", 0)
    );
    let error = registry()
        .probe(&choosing("absent"))
        .unwrap()
        .first(|backend| backend.clock())
        .err()
        .unwrap();
    assert_eq!(
        (error.to_string().as_str(), error.remedy()),
        ("absent: no driver", Some("install one"))
    );
}

#[test]
fn an_unknown_name_lists_the_known_ones() {
    let error = registry().probe(&choosing("frist")).err().unwrap();
    assert_eq!(
        (error.kind(), error.remedy()),
        (ErrorKind::InvalidArgument, Some("choose one of: absent, first, fake, second"))
    );
}

#[test]
fn the_unavailable_backend_opens_and_implements_nothing() {
    let probe = Registry::builtin().probe(&choosing("unavailable")).unwrap();
    let (_, mut clock) = probe.first(|backend| backend.clock()).unwrap();
    assert_eq!(clock.sample(1).unwrap_err().kind(), ErrorKind::Unimplemented);
    assert_eq!(clock.devices().unwrap_err().kind(), ErrorKind::Unimplemented);
}
