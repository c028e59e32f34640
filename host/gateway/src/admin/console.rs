//! Serves the console's files, which are part of the binary.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

/// With no Trusted Types policy allowed, no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

macro_rules! files {
    ($($media_type:literal: $($name:literal),+;)*) => {
        [$($((concat!("/console/", $name), $media_type, include_str!(concat!("../../console/", $name))),)+)*]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "base.css", "dialogs.css", "page.css";
        "text/javascript; charset=utf-8": "api.js", "chart.js", "controls.js", "dom.js", "editor.js", "fields.js",
            "form.js", "main.js", "operations.js", "resources.js", "workspace.js";
    };
    let page = ("/console/", "text/html; charset=utf-8", include_str!("../../console/index.html"));
    // Relative, so that a proxy may serve all of this under a path of its own.
    let to_page = get(async || Redirect::temporary("console/"));
    let redirects = Router::new().route("/", to_page.clone()).route("/console", to_page);
    files.into_iter().chain([page]).fold(redirects, |routes, (path, media_type, text)| {
        routes.route(path, get(move || async move { file(media_type, text) }))
    })
}

fn file(media_type: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}
