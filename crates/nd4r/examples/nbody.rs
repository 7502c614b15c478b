//! A ring of bodies under gravity, ported from NumPy. Each plain comment is the line that it replaces.
//!
//! The step is written once. It runs on arrays, and is then traced into a program that gives the same orbits.
//! Run it with `cargo run --release --example nbody`.

use std::f64::consts::TAU;

use nd4r::{Result, prelude::*};

// DT, SOFTENING = 0.002, 0.01
const DT: f64 = 0.002;
const SOFTENING: f64 = 0.01;

// def separations(position):
fn separations<T: Arithmetic>(position: &T) -> Result<(T, T)> {
    // offset = position[None, :] - position[:, None]
    let offset = position.index(idx![None, ..])? - position.index(idx![.., None])?;
    // distance = np.sqrt((offset ** 2).sum(-1) + SOFTENING)
    let distance = (offset.pow(2)?.sum(-1)? + SOFTENING).sqrt()?;
    // return offset, distance
    Ok((offset, distance))
}

// def step(position, velocity, mass):
fn step<T: Arithmetic>(position: T, velocity: T, mass: T) -> Result<[T; 2]> {
    // halfway = position + velocity * (DT / 2)
    let halfway = position + velocity.clone() * (DT / 2.0);
    // offset, distance = separations(halfway)
    let (offset, distance) = separations(&halfway)?;
    // pull = mass / distance ** 3
    let pull = mass / distance.pow(3)?;
    // velocity = velocity + (offset * pull[..., None]).sum(1) * DT
    let velocity = velocity + (offset * pull.index(idx![..., None])?).sum(1)? * DT;
    // return halfway + velocity * (DT / 2), velocity
    Ok([halfway + velocity.clone() * (DT / 2.0), velocity])
}

// def energy(position, velocity, mass):
fn energy(position: &Array, velocity: &Array, mass: &Array) -> Result<f64> {
    // kinetic = (mass * (velocity ** 2).sum(1)).sum() / 2
    let kinetic = (mass * velocity.pow(2)?.sum(1)?).sum(..)? / 2.0;
    // bonds = mass[:, None] * mass / separations(position)[1]
    let bonds = mass.get(idx![.., None])? * mass / separations(position)?.1;
    // return kinetic - np.triu(bonds, 1).sum()
    Ok((kinetic - bonds.triu(1)?.sum(..)?).item()?)
}

fn main() -> Result<()> {
    // n, steps = 32, 500
    let (n, steps) = (32, 500);
    // angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    let angle = Array::linspace_exclusive(0.0, TAU, n, DType::F64)?;
    // mass = (1 + np.cos(angle) / 2) / n
    let mass = (1.0 + angle.cos()? / 2.0) / n;
    // position = np.stack([np.cos(angle), np.sin(angle), np.sin(3 * angle) / 10], axis=1)
    let mut position = stack(&[angle.cos()?, angle.sin()?, (3.0 * &angle).sin()? / 10.0], 1)?;
    // velocity = np.cross(position, [0, 0, -0.7])
    let mut velocity = position.cross(Array::from([0.0, 0.0, -0.7]))?;
    // before = energy(position, velocity, mass)
    let before = energy(&position, &velocity, &mass)?;

    let mut compiled =
        nd4r::trace([&position, &velocity, &mass], |[p, v, m]| step(p.clone(), v.clone(), m.clone()))?;
    let mut traced = [position.clone(), velocity.clone()];
    // for _ in range(steps):
    for _ in 0..steps {
        // position, velocity = step(position, velocity, mass)
        [position, velocity] = step(position, velocity, mass.clone())?;
        traced = compiled.call([&traced[0], &traced[1], &mass])?;
    }
    assert!(traced[0].isclose(&position, 0.0, 1e-9)?.all(..)?.item()?, "the program gives the same orbits");

    // print(position[::8])
    println!("{}", position.get(idx![..;8])?);

    // assert abs(energy(position, velocity, mass) / before - 1) < 1e-5
    assert!((energy(&position, &velocity, &mass)? / before - 1.0).abs() < 1e-5, "energy is conserved");
    Ok(())
}
