//! Tests that keep the manual in step with the code.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::shell::root;

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path())
}

/// Whether `source` declares a public item or a trait's method of this name, with an example in its documentation.
fn has_example(source: &str, name: &str) -> bool {
    let lines: Vec<_> = source.lines().map(str::trim).collect();
    let declares = |line: &str| {
        let starts = ["pub struct ", "pub enum ", "pub trait ", "pub fn ", "fn "];
        let rest = starts.iter().find_map(|start| line.strip_prefix(start)?.strip_prefix(name));
        rest.is_some_and(|rest| rest.starts_with([' ', '(', '<', ':']))
    };
    (0..lines.len()).filter(|&at| declares(lines[at])).any(|at| {
        let above = lines[..at].iter().rev();
        above.take_while(|line| line.starts_with(['/', '#'])).any(|&line| line == "/// ```")
    })
}

#[test]
fn each_item_of_the_name_map_has_an_example() {
    let page = read("docs/name-map.md");
    let links = page.split("[`").skip(1).map(|link| link.split_once("`](../").unwrap());
    let lacking: Vec<_> = links
        .map(|(path, rest)| (path, rest.split_once(')').unwrap().0))
        .filter(|(path, file)| !has_example(&read(file), path.rsplit("::").next().unwrap()))
        .collect();
    assert!(lacking.is_empty(), "not declared with an example: {lacking:?}");
}

#[test]
fn each_page_with_rust_code_is_a_doctest() {
    let roots = files_in("crates").filter_map(|folder| fs::read_to_string(folder.join("src/lib.rs")).ok());
    let included: String = roots.collect();
    for page in files_in("docs").filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let name = page.file_name().unwrap().display();
        let is_included = included.contains(&format!("/docs/{name}\")]"));
        assert!(is_included || !read(&page).contains("```rust"), "no crate includes {name} as a doctest");
    }
}
