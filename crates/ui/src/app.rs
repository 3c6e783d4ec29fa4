//! The root component and page layout.

use leptos::{ev, prelude::*};

use crate::{
    comparison::ComparisonView,
    drop_zone::DropZone,
    error_message::FailureMessage,
    input_summary::InputSummary,
    labels::{LabellingForm, Labels},
    manifest_table::ManifestTable,
    notices::Notices,
    offline::OfflineStatus,
    progress::ProgressBars,
    question::QuestionCard,
    read_options::ReadOptionFields,
    results::Results,
    saved_items::SavedWork,
    settings_form::SettingsForm,
    state::{Control, Page, Tab},
    study::Study,
    tabs::Tabs,
    training::Training,
    when::When,
};

/// Renders the whole page.
#[component]
pub fn App() -> impl IntoView {
    let page = Page::from_url();
    let Page { workspace, evaluation, labelling, training, study, comparison, storage, .. } = page;
    provide_context(Memo::new(move |_| page.get_failure()));
    window_event_listener(ev::beforeunload, move |event| {
        if page.has_unsaved_work() {
            event.prevent_default();
        }
    });
    let device_label = move || match (workspace.pool.gpu.get(), workspace.pool.cpu.get()) {
        (Some(gpu), _) => format!("{} and CPU", gpu.name),
        (None, Some(cpu)) => cpu.name,
        (None, None) => {
            workspace.pool.start_error.get().map_or("starting".into(), |cause| format!("none, because {cause}"))
        }
    };
    let active_tab = Memo::new(move |_| page.active_tab.get());
    // Once set, it stays set, so that a field does not disappear while it is being cleared.
    let has_results = Memo::new(move |previous| {
        let has_result = Tab::ALL.iter().any(|&tab| page.get_job(tab).has_result());
        previous == Some(&true) || has_result || workspace.has_source() || workspace.form.has_read_options()
    });
    let render_tab = move || {
        let (tab, job) = (active_tab.get(), page.get_job(active_tab.get()));
        let on_run = Callback::new(move |control| page.start_job(tab, control));
        let content = match tab {
            Tab::Evaluate => view! {
                <SettingsForm form=workspace.form />
                <Results evaluation comparison storage on_run />
                <ComparisonView comparison workspace />
            }
            .into_any(),
            Tab::Label => view! { <LabellingForm labelling /><Labels labelling on_run /> }.into_any(),
            Tab::Train => view! { <Training training storage on_run on_use=Callback::new(move |model| page.select_model(model)) /> }.into_any(),
            Tab::Study => view! { <Study study on_run /> }.into_any(),
        };
        view! {
            <div class="columns">
                <div>
                    <FailureMessage control=Control::Files />
                    <QuestionCard form=workspace.form />
                    <Notices page tab />
                    <ManifestTable job storage />
                    {content}
                </div>
                <When condition=move || has_results.get()>
                    <aside class="card input-summary" data-testid="read">
                        {(tab == Tab::Evaluate).then(|| view! { <InputSummary evaluation /> })}
                        <ReadOptionFields job />
                    </aside>
                </When>
            </div>
        }
        .into_any()
    };
    view! {
        <header class="page-header">
            <span class="wordmark"><img src="icon.svg" alt="" width="28" height="28" />"evofa"</span>
            <span class="chip" data-testid="device">"Device: " {device_label}</span>
            <OfflineStatus pool=workspace.pool form=workspace.form />
        </header>
        <main class:has-results=has_results>
            <h1>"See how well a few labelled windows calibrate an EEG classifier."</h1>
            <Tabs page />
            <DropZone page />
            <SavedWork page />
            {render_tab}
            <ProgressBars page />
        </main>
        <footer>
            <p>
                "Your files are read on this computer and sent nowhere. The built-in encoder was trained on EEGMAT \
                 (Zyma et al., 2019; PhysioNet; ODC-By 1.0), SAM 40 (Ghosh et al., 2022; CC BY 4.0), GAMEEMO (Alakus \
                 et al., 2020; CC BY 4.0) and SSVEP data by Kalunga et al. (2014; CC0) and NeuroTechX (BSD-3-Clause). \
                 evofa "
                {env!("CARGO_PKG_VERSION")}
            </p>
        </footer>
    }
}
