use nd4r_perf::{Format, Kind, Measure, PerfTestDef, Variable};

use crate::{assert_fails, data};

fn over(variable: Variable) -> PerfTestDef {
    PerfTestDef::new("test", Measure::Time, [variable])
}

#[test]
fn a_file_gives_the_grid() {
    let [read] = &PerfTestDef::read(data("definitions.json")).unwrap()[..] else { panic!() };
    let variables =
        [Variable::new("d", Kind::Sparsity, 0.0, 1.0, 3), Variable::size("n", 10, 1000, 3).logarithmic()];
    let built = PerfTestDef::new("sparse product", Measure::Time, variables).with_format(Format::Sparse);
    assert_eq!(*read, built.with_terms(["1", "n", "d*n^2"]).with_cliffs("d*n^2", 1));
    let grid = [0.0, 0.5, 1.0].map(|d| [10.0, 100.0, 1000.0].map(|n| vec![d, n]));
    assert_eq!(read.points().unwrap(), grid.concat());
}

#[test]
fn whole_values_are_rounded_and_count_once() {
    assert_eq!(over(Variable::size("n", 1, 3, 9)).points().unwrap(), [[1.0], [2.0], [3.0]]);
}

#[test]
fn a_bad_definition_names_its_field() {
    let good = || over(Variable::size("n", 1, 100, 4));
    let two = [Variable::size("n", 1, 100, 50), Variable::size("k", 1, 100, 2)];
    for (definition, message) in [
        (
            over(Variable::size("n", 9, 8, 4)),
            "test: variables[0].min: the minimum of n, 9, is above its maximum, 8",
        ),
        (
            over(Variable::new("d", Kind::Sparsity, 0.5, 1.5, 4)),
            "variables[0].max: d cannot be 1.5: a sparsity",
        ),
        (over(Variable::new("d", Kind::Sparsity, -0.1, 1.0, 4)), "variables[0].min: d cannot be -0.1"),
        (over(Variable::new("n", Kind::DataSize, 1.0, f64::NAN, 4)), "variables[0].max: n cannot be NaN"),
        (over(Variable::new("t", Kind::Parallelism, 0.0, 4.0, 4)), "variables[0].min: t cannot be 0"),
        (over(Variable::size("n", 0, 8, 4).logarithmic()), "variables[0].min: logarithmic"),
        (over(Variable::size("n", 1, 8, 0)), "variables[0].samples: 0 is too few"),
        (
            over(Variable::size("n", 1, 8, 2)),
            "samples: too few for the model, which needs 3 points and gets 2",
        ),
        (over(Variable::size("n", 1, 8, usize::MAX)), "variables[0].samples: the grid would have more"),
        (over(Variable::size("n*", 1, 8, 4)), "variables[0].name"),
        (over(Variable::size("n", 0, 8, 4)).with_terms(["1/n"]), "terms[0]: 1/n is not finite at [0.0]"),
        (
            PerfTestDef::new("two", Measure::Time, two).with_terms(["n", "n*k", "n*k^2"]),
            "3 distinct values of k",
        ),
        (PerfTestDef::new("none", Measure::Time, []), "variables: a definition needs at least one"),
        (PerfTestDef { logical: Kind::Sparsity, ..good() }, "logical: no physical variable"),
        (good().with_terms(["1", "m"]), "terms[1]: \"m\" is not one of the variables"),
        (good().with_terms(["n^x"]), "terms[0]: the power"),
        (good().with_terms(["n*log(n)", "log(n) · n"]), "terms[1]: log(n) · n repeats"),
        (good().with_cliffs("n^2", 1), "cliffs.term"),
        (good().with_cliffs("n", 1), "needs 5 points and gets 4"),
    ] {
        assert_fails(definition.validate(), message);
    }
}

#[test]
fn a_bad_file_names_its_field() {
    let text = std::fs::read_to_string(data("definitions.json")).unwrap();
    for (old, new, message) in [
        ("\"time\"", "\"energy\"", "[0].measure: unknown variant `energy`"),
        ("\"samples\": 3 }", "\"samples\": -3 }", "[0].variables[0].samples: invalid value"),
        ("\"spacing\"", "\"spaceing\"", "unknown field `spaceing`"),
        ("\"max\": 1,", "\"max\": 2,", "sparse product: variables[0].max"),
    ] {
        assert_fails(PerfTestDef::parse(&text.replace(old, new)), message);
    }
    let one = text.trim().trim_matches(['[', ']']);
    assert_fails(
        PerfTestDef::parse(&format!("[{one}, {one}]")),
        "[1].name: \"sparse product\" is defined twice",
    );
    assert_fails(PerfTestDef::read("absent.json"), "absent.json: ");
}
