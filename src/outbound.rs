//! What every outgoing HTTP request has in common.

use std::net::IpAddr;

use ureq::config::ConfigBuilder;
use ureq::http::uri::Authority;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// It trusts what the machine trusts, since a cluster's certificates are usually its company's own.
pub(crate) fn config() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    ureq::Agent::config_builder().http_status_as_error(false).tls_config(tls)
}

/// Whether a host, with or without a port, can only be this machine.
pub(crate) fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
