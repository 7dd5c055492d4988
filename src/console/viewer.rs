//! Whom a page is drawn for.

use maud::{Markup, html};

use super::parts::link;
use crate::model::time::Zone;
use crate::service::{Caller, Rights};

#[derive(Clone)]
pub(crate) struct Viewer {
    pub zone: Zone,
    /// `None` if the request was turned away before that was known.
    pub caller: Option<Caller>,
}

impl Viewer {
    pub fn may(&self, rights: Rights) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.require(rights).is_ok())
    }

    /// Whether they may change something of this user's.
    pub fn may_change(&self, owner: &Option<String>) -> bool {
        let allows = |by: &Caller| by.require_owner(String::new, || Ok(owner.clone())).is_ok();
        self.caller.as_ref().is_some_and(allows)
    }

    pub(super) fn identity(&self) -> Markup {
        let sign_out = link("/sign-out", [("once", fastrand::u64(..))]);
        html! {
            @if let Some(caller) = &self.caller {
                p.identity {
                    span.name { (caller) }
                    @if caller.has_token() { " · " a href=(sign_out) { "Sign out" } }
                }
            }
        }
    }
}
