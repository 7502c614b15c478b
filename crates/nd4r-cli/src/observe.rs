//! `--profile` and `--trace`.

use std::{
    io::{self, Seek, Write},
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use clap::Args;
use nd4r::exec::Profile;
use tracing::{
    Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_chrome::{ChromeLayerBuilder, EventOrSpan};
use tracing_subscriber::{
    Layer, filter::dynamic_filter_fn, layer::Context, prelude::*, registry::LookupSpan,
};

use crate::{Result, outputs::refuse_overwrite};

/// Viewers choke on more, and a long loop would fill the disk.
const MOST_SPANS: usize = 200_000;

#[derive(Args)]
#[command(next_help_heading = "Profiling")]
pub struct Observe {
    /// Show the time and the bytes of each step and loop
    #[arg(long)]
    pub profile: bool,
    /// Write a Chrome trace of loading and of the run, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
}

impl Observe {
    /// An empty profile, if one is wanted.
    pub fn new_profile(&self) -> Option<Profile> {
        self.profile.then(Profile::default)
    }

    /// Does `work`, and writes its trace if one is wanted. `work` lists the files that it reads, which are not
    /// replaced.
    pub fn traced<T>(&self, work: impl FnOnce(&mut Vec<PathBuf>) -> Result<T>) -> Result<T> {
        let mut sources = Vec::new();
        let Some(path) = &self.trace else { return work(&mut sources) };
        let mut spool = tempfile::tempfile()?;
        let name = |it: &EventOrSpan<'_, '_, _>| match it {
            EventOrSpan::Span(span) => {
                span.extensions().get::<Name>().map_or(span.name(), |name| &name.0).to_owned()
            }
            EventOrSpan::Event(event) => event.metadata().name().to_owned(),
        };
        let builder = ChromeLayerBuilder::new().writer(spool.try_clone()?).include_locations(false);
        let (chrome, flush) = builder.name_fn(Box::new(name)).build();
        static SPANS: AtomicUsize = AtomicUsize::new(0);
        let has_room = dynamic_filter_fn(|it, _| !it.is_span() || SPANS.fetch_add(1, Relaxed) < MOST_SPANS);
        let subscriber = tracing_subscriber::registry().with(has_room).with(Names).with(chrome);
        tracing::subscriber::set_global_default(subscriber)?;
        let outcome = work(&mut sources)?;
        drop(flush);
        if SPANS.load(Relaxed) > MOST_SPANS {
            eprintln!("note: the trace ends after its first {MOST_SPANS} spans");
        }
        refuse_overwrite(path, &sources)?;
        spool.rewind()?;
        nd4r::io::write_atomically(path, |file| Ok(io::copy(&mut spool, file).and_then(|_| file.flush())?))?;
        Ok(outcome)
    }
}

/// Keeps each span's `name` field, which a viewer should show in place of "step".
struct Names;

struct Name(String);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Names {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if let (Some(span), Some(_)) = (context.span(id), attributes.fields().field("name")) {
            let mut name = Name(String::new());
            attributes.record(&mut name);
            span.extensions_mut().insert(name);
        }
    }
}

impl Visit for Name {
    fn record_str(&mut self, _: &Field, value: &str) {
        value.clone_into(&mut self.0);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}
