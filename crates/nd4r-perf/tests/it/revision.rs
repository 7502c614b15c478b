use std::{fs, path::Path, process::Command};

use nd4r_perf::gate::{Gate, Target};

use crate::{assert_fails, data};

fn git(folder: &Path, words: &str) -> String {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("GIT_")));
    let settings = "-c user.name=Test -c user.email=test@example.org -c commit.gpgsign=false";
    let done = git.current_dir(folder).args(settings.split(' ').chain(words.split(' '))).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn a_revision_is_built_in_a_worktree_that_leaves_no_trace() {
    let repository = tempfile::tempdir().unwrap();
    let (root, package) = (repository.path(), repository.path().join("a package"));
    let write = |name, text: &str| fs::write(package.join(name), text).unwrap();
    fs::create_dir_all(package.join("benches")).unwrap();
    git(root, "init");
    git(root, "commit --allow-empty -m empty");
    write(".gitignore", "target\nCargo.lock\nparse");
    write(
        "Cargo.toml",
        "[package]\nname = 'p'\nedition = '2024'\n[[bench]]\nname = 'my-suite'\nharness = false",
    );
    write("benches/my-suite.rs", &fs::read_to_string(data("scripted.rs")).unwrap());
    write("script.txt", "parse 100:0");
    git(root, "add .");
    git(root, "commit -m suite");
    write("script.txt", "parse 120:0");
    git(root, "add .");
    write("script.txt", "parse 150:0");
    let state =
        || ["status --short", "diff", "worktree list", "branch", "reflog"].map(|words| git(root, words));
    let (before, target) = (state(), Target { folder: package.clone(), ..Target::new("p", "my_suite") });

    let worktree = target.build_revision("HEAD").unwrap();
    let folder = worktree.build().folder.clone();
    let run = Gate::default().alternate(worktree.build(), &target.build().unwrap()).unwrap();
    assert_eq!(run.failures(), ["parse is slower: +50.0%"]);
    drop(worktree);
    assert_fails(target.build_revision("HEAD~1"), "HEAD~1 has no benchmark target \"my_suite\"");
    assert_fails(target.build_revision("--all"), "\"--all\" is not a commit of");
    assert_eq!((state(), folder.exists()), (before, false));
}
