//! A run as one HTML page, which needs no script and no other file.

mod plot;

use std::{
    collections::BTreeSet,
    fmt::{self, Display, Formatter},
    path::Path,
};

use crate::{
    Result,
    gate::{
        Change, Fitted, Row, Run, Status,
        run::{duration, memory_word, percent, printable, with_interval},
    },
    store,
};

impl Run {
    /// The report: verdicts, the samples of each round, peer ratios and fitted curves.
    pub fn report(&self) -> String {
        fmt::from_fn(|out| page(out, self)).to_string()
    }

    /// Writes the report to a new file and renames it to `path`, whose folder is made if need be.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        store::write_whole(path.as_ref(), &self.report())
    }
}

fn page(out: &mut Formatter<'_>, run: &Run) -> fmt::Result {
    let title = run.against.as_ref().map_or("Benchmarks".into(), |old| format!("Benchmarks against {old}"));
    let (title, style) = (text(title), include_str!("style.css"));
    writeln!(out, "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>")?;
    writeln!(out, "<meta name=viewport content='width=device-width, initial-scale=1'>")?;
    writeln!(
        out,
        "<title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n<p>{}</p>",
        text(&run.machine)
    )?;
    match run.failures() {
        failures if !failures.is_empty() => {
            writeln!(out, "<h2 class=failed>Failed</h2>\n<ul>")?;
            failures.iter().try_for_each(|failure| writeln!(out, "<li>{}</li>", text(failure)))?;
            writeln!(out, "</ul>")?;
        }
        _ if run.against.is_some() => writeln!(out, "<h2 class=passed>Passed</h2>")?,
        _ => {}
    }
    if !run.rows.is_empty() {
        samples(out, run)?;
    }
    if run.rows.iter().any(|row| !row.peer_ratios().is_empty()) {
        peers(out, run)?;
    }
    if !run.sweeps.is_empty() {
        writeln!(
            out,
            "<h2>Cost functions</h2>\n<p>Dots are medians, bars their spread, and lines the fit.</p>"
        )?;
        writeln!(out, "<div class=sweeps>")?;
        run.sweeps.iter().try_for_each(|fitted| sweep(out, fitted))?;
        writeln!(out, "</div>")?;
    }
    writeln!(out, "</html>")
}

fn samples(out: &mut Formatter<'_>, run: &Run) -> fmt::Result {
    let is_judged = run.against.is_some();
    writeln!(out, "<h2>Time and memory</h2>\n<p>Each dot is the time of a call in one round.")?;
    let heads = if is_judged {
        let threshold = percent(1.0 + run.threshold);
        writeln!(out, "<span class=old>Before</span> is above <span class=new>now</span>.")?;
        writeln!(out, "A change has its 99% interval in brackets, and matters from {threshold}.")?;
        &["Rounds", "Before", "Now", "Change", "Time", "Before", "Now", "Change", "Memory"][..]
    } else {
        &["Rounds", "Time", "Spread", "Peak memory"]
    };
    writeln!(out, "</p>\n<section><table>\n<tr><th>Benchmark<th>{}", heads.join("<th>"))?;
    for row in &run.rows {
        let ([old_time, old_memory], [time, memory]) = (row.old.texts(), row.new.texts());
        let (plot, width) = (plot::rounds(&row.old.nanos, &row.new.nanos), heads.len());
        write!(out, "<tr><td>{}", text(&row.name))?;
        match &row.status {
            Status::Crashed(cause) => {
                write!(out, "<td colspan={width} class=failed>crashed: {}", text(cause))?
            }
            Status::Disappeared => write!(out, "<td colspan={width} class=failed>disappeared")?,
            Status::New => write!(out, "<td>{plot}<td><td>{time}<td><td>new<td><td>{memory}<td><td>new")?,
            Status::Measured => {
                let spread = row.new.time().map_or(0.0, |time| 100.0 * time.spread);
                write!(out, "<td>{plot}<td>{time}<td>±{spread:.1}%<td>{memory}")?;
            }
            Status::Judged { time: took, memory: held } => {
                write!(out, "<td>{plot}<td>{old_time}<td>{time}{}", change(took, &took.verdict.to_string()))?;
                write!(out, "<td>{old_memory}<td>{memory}{}", change(held, &memory_word(held.verdict)))?;
            }
        }
        writeln!(out)?;
    }
    writeln!(out, "</table></section>")
}

fn change(change: &Change, word: &str) -> String {
    let figures = with_interval(change).replace('(', "<small>(").replace(')', ")</small>");
    format!("<td>{figures}<td class={}>{word}", change.verdict)
}

fn peers(out: &mut Formatter<'_>, run: &Run) -> fmt::Result {
    writeln!(
        out,
        "<h2>Peers</h2>\n<p>A ratio is the peer's time divided by ours, so above 1 favours us.</p>"
    )?;
    let names = |row: &Row| BTreeSet::from_iter(row.peers.keys().cloned());
    let mut rows: Vec<_> = run.rows.iter().filter(|row| !row.peer_ratios().is_empty()).collect();
    // Benchmarks that have a peer in common share a table.
    while let Some(first) = rows.first() {
        let lead = names(first);
        let group: Vec<_> = rows.extract_if(.., |row| !names(row).is_disjoint(&lead)).collect();
        let columns = BTreeSet::from_iter(group.iter().flat_map(|row| names(row)));
        write!(out, "<section><table>\n<tr><th>Benchmark<th>Ours")?;
        columns.iter().try_for_each(|peer| write!(out, "<th>{}", text(peer)))?;
        writeln!(out, "<th>Against the fastest")?;
        for row in &group {
            let ratios = row.peer_ratios();
            write!(out, "<tr><td>{}<td>{}", text(&row.name), row.new.texts()[0])?;
            for peer in &columns {
                match ratios.iter().find(|ratio| ratio.0 == peer) {
                    Some((_, ratio)) => {
                        write!(out, "<td><small>{}</small> {ratio:.2}x", duration(row.peers[peer]))?
                    }
                    None => write!(out, "<td>")?,
                }
            }
            writeln!(out, "<td>{}", plot::ratio(ratios[0].1))?;
        }
        let mean = group.iter().map(|row| row.peer_ratios()[0].1.ln()).sum::<f64>() / group.len() as f64;
        writeln!(
            out,
            "<tr><td colspan={}><b>Geometric mean</b><td>{}",
            columns.len() + 2,
            plot::ratio(mean.exp())
        )?;
        writeln!(out, "</table></section><br>")?;
    }
    Ok(())
}

fn sweep(out: &mut Formatter<'_>, fitted: &Fitted) -> fmt::Result {
    let Fitted { sweep, cost } = fitted;
    let [median, worst] = [cost.held_out_error(), cost.worst_held_out_error()].map(|error| 100.0 * error);
    writeln!(out, "<div><h3>{}</h3>", text(&sweep.definition.name))?;
    writeln!(out, "<p><code>{}</code> {}</p>", text(cost), sweep.definition.measure.unit())?;
    writeln!(out, "<p>Error on held-out points: {median:.1}% in the median, {worst:.1}% at worst</p>")?;
    writeln!(out, "{}</div>", plot::sweep(fitted))
}

/// What a user wrote, as text and never as markup.
fn text(plain: impl Display) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(c)),
        _ => c.to_string(),
    };
    printable(&plain.to_string()).chars().map(escape).collect()
}
