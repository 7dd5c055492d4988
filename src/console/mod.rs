//! The web console and the HTML reports: views in, markup out.
//!
//! Everything goes through `maud`, which escapes it. Only our own style and script do not.

pub(crate) mod applications;
pub(crate) mod attention;
mod axes;
mod chart;
pub(crate) mod cluster;
pub(crate) mod grouping;
pub(crate) mod import;
mod parts;
pub(crate) mod pipeline;
pub(crate) mod pipelines;
pub(crate) mod plan;
mod recommendation;
pub(crate) mod reports;
pub(crate) mod reservation;
pub(crate) mod reserve;
pub(crate) mod savings;
#[cfg(test)]
mod tests;
mod viewer;
pub(crate) mod workflow;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

pub(crate) use self::viewer::Viewer;
use crate::service::Rights;

/// Every report says this.
pub(crate) const MADE_BY: &str = "Made by Skyline ";
const STYLE: &str = include_str!("console.css");
const SCRIPT: &str = include_str!("console.js");
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' \
    viewBox='0 0 16 16'%3E%3Cpath fill='%232b6cd4' d='M1 15V7h3V1h5v8h3v2h3v4z'/%3E%3C/svg%3E";

/// Allows nothing but that style and that script, and requests to the server itself.
pub(crate) static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; \
         img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
    )
});

/// A page without its frame.
pub(crate) struct HtmlPage {
    pub title: String,
    /// The entry of the menu that it is under.
    pub section: &'static str,
    pub body: Markup,
}

impl HtmlPage {
    fn new(section: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), section, body }
    }

    pub fn problem(title: &str, detail: &str) -> Self {
        let body = html! {
            h1 { (title) }
            p.notice.bad role="alert" { (parts::sentence(detail)) }
            p { a href="/" { "Back to the pipelines" } }
        };
        Self::new("", title, body)
    }

    pub fn signed_out() -> Self {
        let body = html! { h1 { "You are signed out" } p { a href="/" { "Sign in again" } } };
        Self::new("", "Signed out", body)
    }

    pub fn served(self, viewer @ Viewer { zone, .. }: &Viewer) -> String {
        let menu = [
            ("Pipelines", "/"),
            ("Savings", "/savings"),
            ("Deadlines", "/deadlines"),
            ("Plan", "/plan"),
            ("Cluster", "/queues"),
        ];
        let menu =
            menu.into_iter().chain(viewer.may(Rights::WRITE).then_some(("Import", "/import")));
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header {
                a.brand href="/" { img src=(ICON) alt=""; span { "Skyline" } }
                nav aria-label="Sections" {
                    @for (name, href) in menu {
                        a href=(href) aria-current=[(name == self.section).then_some("page")] {
                            (name)
                        }
                    }
                }
                (viewer.identity())
            }
            main #main { (self.body) }
            footer data-zone=(zone) {
                "Times are in " (zone) " · " a href="/api/v1/docs/" { "API" }
            }
        };
        document(&self.title, body)
    }

    /// As a file that needs nothing else. It ends with what it is `about`.
    pub fn report(self, about: &[(&str, String)]) -> String {
        let body = html! {
            main {
                (self.body)
                section.card {
                    h2 { "About this report" }
                    dl.facts { @for (name, fact) in about { dt { (name) } dd.name { (fact) } } }
                }
            }
            footer { (MADE_BY) (env!("CARGO_PKG_VERSION")) }
        };
        document(&self.title, body)
    }
}

fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(*POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Skyline" }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
            }
            body { (body) script { (PreEscaped(SCRIPT)) } }
        }
    };
    page.into_string()
}
