//! Makes a browser forget its token, which it does only when the server turns that token down.

use actix_web::cookie::Cookie;
use actix_web::{HttpRequest, get, web};
use serde::Deserialize;

use super::replies::{PageReply, go_to, respond};
use crate::console::{HtmlPage, Viewer};
use crate::http::problem::Problem;
use crate::service::Error;

const CHALLENGED: &str = "skyline_signed_out";

#[derive(Deserialize)]
struct Link {
    /// Differs on every page.
    once: u64,
}

/// The browser then asks for a token, and sends that here again. The cookie lets it through.
#[get("/sign-out")]
pub(super) async fn sign_out(
    request: HttpRequest,
    viewer: Viewer,
    link: web::Query<Link>,
) -> PageReply {
    let once = link.once.to_string();
    if request.cookie(CHALLENGED).is_some_and(|cookie| cookie.value() == once) {
        return go_to("/".into());
    }
    let mut head = Problem::from(Error::NeedsToken("it was signed out")).head();
    head.cookie(Cookie::build(CHALLENGED, once).path("/sign-out").finish());
    Ok(respond(head, HtmlPage::signed_out(), &Viewer { caller: None, ..viewer }))
}
