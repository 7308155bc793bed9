//! Brings what a new recording changes into a kernel's entry, which the user may have edited.

use super::document::{Document, Map};

/// Their items are merged one by one. Any other list is a single value.
const SETS: [&str; 6] = ["tests", "configs", "specialize", "includes", "requires", "targets"];

/// One value in three versions.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    /// As the earlier recordings had it.
    pub old: Option<&'a Document>,
    pub users: Option<&'a Document>,
    /// As all the recordings have it.
    pub new: Option<&'a Document>,
}

/// Where both changed a value, the user's stays, and `conflicts` gets a line on it.
pub fn kernel(versions: Versions, key: &str, conflicts: &mut Vec<String>) -> Option<Document> {
    let [old, new] = [versions.old, versions.new].map(|kernel| Some(kernel?.without("tests")));
    let kernel =
        merge(Versions { old: old.as_ref(), new: new.as_ref(), ..versions }, &[key], conflicts);
    let mut kernel = kernel?.as_map()?.clone();

    // A user who changed the arguments has changed the old tests to suit.
    let suited = |recorded: Option<&Document>, to: &Map| {
        let tests = recorded?.get("tests")?.items().iter().filter_map(|test| suit(test, to));
        Some(Document::List(tests.collect()))
    };
    let users = versions.users.and_then(Document::as_map).unwrap_or(&kernel);
    let (old, new) = (suited(versions.old, users), suited(versions.new, &kernel));
    let tests = Versions { old: old.as_ref(), users: users.get("tests"), new: new.as_ref() };
    match merge(tests, &[key, "tests"], conflicts) {
        Some(tests) => kernel.insert("tests".to_owned(), tests),
        None => kernel.shift_remove("tests"),
    };
    Some(Document::Map(kernel))
}

/// The test with only what `kernel` takes; nothing if that needs more than the test has.
fn suit(test: &Document, kernel: &Map) -> Option<Document> {
    let section = |key| kernel.get(key).into_iter().flat_map(Document::entries);
    let args: Map = section("args")
        .chain(section("host_args"))
        .map(|(name, arg)| (name.clone(), spelled_out(arg)))
        .collect();
    let is_taken = |(name, value): &(&String, &Document)| match (args.get(*name), value) {
        (Some(arg), Document::List(_)) => arg.get("shape").is_none(),
        (Some(arg), _) => arg.get("value").is_none(),
        (None, _) => *name == "recorded" || section("types").any(|(variable, _)| variable == *name),
    };
    let is_supplied = |(name, arg): (&String, &Document)| {
        let is_pointer =
            arg.get("type").and_then(Document::as_text).is_some_and(|ty| ty.contains('*'));
        is_pointer || arg.get("value").is_some() || test.get(name).is_some()
    };
    let is_built = |(variable, types): (&String, &Document)| {
        test.get(variable).is_none_or(|ty| types.items().contains(ty))
    };
    let taken = test.entries().filter(is_taken).map(|(name, value)| (name, value.clone()));
    (args.iter().all(is_supplied) && section("types").all(is_built)).then(|| Document::map(taken))
}

fn spelled_out(arg: &Document) -> Document {
    if arg.as_map().is_some() { arg.clone() } else { Document::map([("type", arg.clone())]) }
}

pub fn merge(versions: Versions, path: &[&str], conflicts: &mut Vec<String>) -> Option<Document> {
    let Versions { old, users, new } = versions;
    if old == new || users == new {
        return users.cloned();
    }
    if users == old {
        return new.cloned();
    }
    let all = [old, users, new];
    let deleted = old.is_some() && users.is_none();
    match path {
        [_, "args" | "host_args", _] if users.is_some() && new.is_some() => {
            let [old, users, new] = all.map(|arg| arg.map(spelled_out));
            let versions = Versions { old: old.as_ref(), users: users.as_ref(), new: new.as_ref() };
            Some(merge_maps(versions, path, conflicts).abbreviated())
        }
        [_, "types", _] => merge_sets(versions, path, conflicts),
        [.., key] if SETS.contains(key) => merge_sets(versions, path, conflicts),
        _ if !deleted && all.iter().flatten().all(|version| version.as_map().is_some()) => {
            Some(merge_maps(versions, path, conflicts)).filter(|map| !map.is_empty())
        }
        _ => {
            let wanted = new.map_or("it removed".to_owned(), |new| format!("`{new}`"));
            conflicts.push(format!(
                "kept your edit of {}; the recorded calls would have {wanted}",
                path.join(".")
            ));
            users.cloned()
        }
    }
}

fn merge_maps(versions: Versions, path: &[&str], conflicts: &mut Vec<String>) -> Document {
    let keys_of = |version: Option<&'_ Document>| -> Vec<String> {
        version.into_iter().flat_map(Document::entries).map(|(key, _)| key.clone()).collect()
    };
    let mut keys = keys_of(versions.users);
    let mut after = 0;
    for key in keys_of(versions.new) {
        let known = keys.iter().position(|known| *known == key);
        if known.is_none() {
            keys.insert(after, key);
        }
        after = known.unwrap_or(after) + 1;
    }
    Document::map(keys.iter().filter_map(|key| {
        let [old, users, new] =
            [versions.old, versions.users, versions.new].map(|map| map?.get(key));
        Some((key, merge(Versions { old, users, new }, &[path, &[key]].concat(), conflicts)?))
    }))
}

fn merge_sets(versions: Versions, path: &[&str], conflicts: &mut Vec<String>) -> Option<Document> {
    fn find<'a>(set: Option<&'a Document>, item: &Document) -> Option<&'a Document> {
        let is_same = |other: &&Document| match item.get("recorded") {
            None => *other == item,
            file => other.get("recorded") == file,
        };
        set?.items().iter().find(is_same)
    }
    let Versions { old, users, new } = versions;
    let added =
        new.into_iter().flat_map(Document::items).filter(|item| find(users, item).is_none());
    let all = users.into_iter().flat_map(Document::items).map(|item| (item, Some(item)));
    let mut items: Vec<Document> = all
        .chain(added.map(|item| (item, None)))
        .filter_map(|(item, users)| {
            let versions = Versions { old: find(old, item), users, new: find(new, item) };
            let is_gone = versions.old.is_some() && (users.is_none() || versions.new.is_none());
            (!is_gone).then(|| merge(versions, &[path, &["item"]].concat(), conflicts))?
        })
        .collect();
    items.sort_by_key(|item| item.as_text() == Some("any"));
    Some(Document::List(items)).filter(|list| !list.is_empty())
}
