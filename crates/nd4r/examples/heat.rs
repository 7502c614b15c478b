//! Heat spreading over an insulated plate, ported from NumPy. Each comment is the line that it replaces.
//!
//! Run it with `cargo run --release --example heat`.

use nd4r::prelude::*;

fn main() -> nd4r::Result<()> {
    // n, steps, rate = 64, 500, 0.2
    let (n, steps, rate) = (64, 500, 0.2);
    // x = np.linspace(0, 1, n)
    let x = Array::linspace(0.0, 1.0, n, DType::F64)?;
    // distance = (x[:, None] - 0.3) ** 2 + (x[None, :] - 0.6) ** 2
    let distance = (x.get(idx![.., None])? - 0.3).pow(2)? + (x.get(idx![None, ..])? - 0.6).pow(2)?;
    // u = np.exp(-distance / 0.01)
    let mut u = (-distance / 0.01).exp()?;
    // heat = u[1:-1, 1:-1].sum()
    let heat: f64 = u.get(idx![1..-1, 1..-1])?.sum(..)?.item()?;

    // for _ in range(steps):
    for _ in 0..steps {
        // u[0], u[-1] = u[1], u[-2]
        u.copy_within(idx![1], idx![0])?;
        u.copy_within(idx![-2], idx![-1])?;
        // u[:, 0], u[:, -1] = u[:, 1], u[:, -2]
        u.copy_within(idx![.., 1], idx![.., 0])?;
        u.copy_within(idx![.., -2], idx![.., -1])?;
        // around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        let around = u.get(idx![2.., 1..-1])?
            + u.get(idx![..-2, 1..-1])?
            + u.get(idx![1..-1, 2..])?
            + u.get(idx![1..-1, ..-2])?;
        // change = rate * (around - 4 * u[1:-1, 1:-1])
        let change = rate * (around - 4.0 * u.get(idx![1..-1, 1..-1])?);
        // u[1:-1, 1:-1] += change
        let mut inside = u.get_mut(idx![1..-1, 1..-1])?;
        inside += change;
    }

    // print(u[::15, ::15])
    println!("{}", u.get(idx![..;15, ..;15])?);

    // assert np.isclose(u[1:-1, 1:-1].sum(), heat, rtol=1e-12, atol=0)
    let kept = u.get(idx![1..-1, 1..-1])?.sum(..)?.isclose(heat, 1e-12, 0.0)?;
    assert!(kept.item()?, "an insulated plate keeps its heat");
    Ok(())
}
