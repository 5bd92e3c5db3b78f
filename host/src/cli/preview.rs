//! `podferry explain` and `podferry diff`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::anyhow;
use podferry_engine::sync::Syncer;
use podferry_model::{Key, kind};
use podferry_pipeline::preview::{Comparison, Effect, Explanation, Guard};
use podferry_pipeline::translate::offline::Offline;
use serde_json::json;

use super::clusters::{self, TargetFlags};
use super::paint::{Colour, change_lines, paint};
use super::{Exit, block_on, print, translate};
use crate::operations::{preview, status};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Explain {
    /// A live object, by its name in the tenant or on the host
    #[arg(value_name = "KIND/NAME", required_unless_present = "files", conflicts_with = "files")]
    object: Option<String>,
    /// The live object's namespace in the tenant
    #[arg(short, long, value_name = "NS", default_value = "default")]
    namespace: String,
    /// Manifests in place of a live object, as for translate; needs no cluster
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetFlags,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub fn explain(options: Explain) -> Result<(), Exit> {
    let Some(object) = &options.object else {
        let (pipeline, inputs) = translate::load(&options.files, &options.target.clusters.tenant)?;
        let (offline, synced) = (Offline::new(&pipeline, &inputs), pipeline.kinds());
        let mut explanations = Vec::new();
        for input in inputs.iter().filter(|input| input.key.kind != kind::NAMESPACE) {
            if synced.contains(&input.key.kind) && pipeline.settings.sync.selects(&input.key.kind, &input.object) {
                explanations.push(Explanation::of(&input.key, offline.translate(&input.key.kind, &input.object)));
            } else {
                super::say("warning", &format!("{} stays in the tenant: it is not synced", input.label));
            }
        }
        return show(&explanations, options.output);
    };
    block_on(async {
        let Syncer { reader, translator, .. } = options.target.observe(&super::runtime()?).await?.syncer;
        let key = status::find(&reader, object, &options.namespace).await.map_err(Exit::Failed)?;
        show(&[preview::explain(&reader, &translator, &key).await.map_err(Exit::Failed)?], options.output)
    })
}

fn show(explanations: &[Explanation], format: Format) -> Result<(), Exit> {
    print(&match format {
        Format::Json => format!("{:#}\n", json!({"objects": explanations})),
        Format::Text => explanations.iter().map(explanation_text).collect::<Vec<_>>().join("\n"),
    })?;
    if explanations.iter().any(|explanation| explanation.is_refused) { Err(Exit::Refused) } else { Ok(()) }
}

fn explanation_text(explanation: &Explanation) -> String {
    let mut text = format!("{}\n", paint(Colour::Bold, &explanation.object.to_string()));
    for step in &explanation.steps {
        let shadow = if step.shadow { ", shadow" } else { "" };
        let details = format!("{}{shadow}, {:.2} ms", step.hook, step.microseconds as f64 / 1000.0);
        let _ =
            writeln!(text, "  {} {}", paint(Colour::Bold, &step.policy), paint(Colour::Faint, &format!("({details})")));
        for read in &step.reads {
            let _ = writeln!(
                text,
                "    {}",
                paint(Colour::Faint, &format!("read {} in the {}", read_text(&read.key), read.side))
            );
        }
        text += &change_lines("    ", &step.changes);
        if let Some(why) = &step.stop {
            let _ = writeln!(text, "    {}", paint(Colour::Red, why));
        }
    }
    let mut line = |label: &str, colour, content: &str| {
        let _ = writeln!(text, "  {label}: {}", paint(colour, content));
    };
    explanation.needs.iter().for_each(|need| line("needs", Colour::Plain, &need.to_string()));
    explanation.companions.iter().for_each(|companion| line("companion", Colour::Plain, &companion.to_string()));
    explanation.withheld.iter().for_each(|path| line("withheld", Colour::Plain, path));
    explanation.warnings.iter().for_each(|warning| line("warning", Colour::Yellow, warning));
    match explanation.guard {
        Guard::Passed => line("guard", Colour::Green, "passed"),
        Guard::Refused => line("guard", Colour::Red, explanation.message.as_deref().unwrap_or_default()),
        Guard::NotReached => line("guard", Colour::Faint, "not reached"),
    }
    explanation.host_name.iter().for_each(|name| line("on the host", Colour::Plain, name));
    text
}

fn read_text(key: &Key) -> String {
    match (key.name.as_str(), key.namespace.as_str()) {
        ("", "") => format!("every {}", key.kind.name()),
        ("", namespace) => format!("every {} of {namespace}", key.kind.name()),
        _ => key.to_string(),
    }
}

#[derive(clap::Args)]
pub struct Diff {
    /// The config that is in use, for an exact comparison [default: compare with what the host holds]
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    target: TargetFlags,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub fn diff(mut options: Diff) -> Result<(), Exit> {
    if options.target.clusters.tenant.config.is_none() {
        return Err(Exit::Usage(anyhow!("name the new config with --config")));
    }
    block_on(async {
        let runtime = super::runtime()?;
        let Syncer { reader, translator, .. } = options.target.observe(&runtime).await?.syncer;
        let mut old = None;
        if let Some(file) = options.from {
            options.target.clusters.tenant.config = Some(file);
            let loaded = clusters::load(&runtime, options.target.target().await?).await;
            old = Some(loaded.map_err(Exit::Usage)?.pipeline);
        }
        let (compared, differences) = preview::diff(&reader, &translator, old).await.map_err(Exit::Failed)?;
        print(&match options.output {
            Format::Json => format!("{:#}\n", json!({"compared": compared, "objects": differences})),
            Format::Text => {
                let listed: String = differences.iter().map(comparison_text).collect();
                format!("{listed}{} of {compared} objects would differ.\n", differences.len())
            }
        })?;
        let is_refusal = |one: &Comparison| matches!(one.effect, Effect::Refused | Effect::RefusedWhenRecreated);
        if differences.iter().any(is_refusal) { Err(Exit::Refused) } else { Ok(()) }
    })
}

fn comparison_text(Comparison { object, effect, message, changes }: &Comparison) -> String {
    let (colour, effect) = match effect {
        Effect::Created => (Colour::Green, "would be created"),
        Effect::Changed => (Colour::Yellow, "would change"),
        Effect::ChangedWhenRecreated => (Colour::Yellow, "keeps running, and would change when re-created"),
        Effect::Refused => (Colour::Red, "would be refused"),
        Effect::RefusedWhenRecreated => (Colour::Red, "keeps running, and would be refused when re-created"),
        Effect::Skipped => (Colour::Yellow, "would be skipped"),
        Effect::Waits => (Colour::Yellow, "would wait"),
    };
    let message: String = message.iter().map(|why| format!("  {}\n", paint(Colour::Plain, why))).collect();
    format!(
        "{} {}\n{message}{}\n",
        paint(Colour::Bold, &object.to_string()),
        paint(colour, effect),
        change_lines("  ", changes)
    )
}
