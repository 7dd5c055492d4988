//! Exports and deliveries.

use anyhow::Result;

use super::Backend::{self, Local, Remote};
use crate::cli::client::Route;
use crate::estimate::Options;
use crate::export::Export;
use crate::service::{Caller, Deliveries, Delivery, WhatToExport, WhichDeliveries};

impl Backend {
    pub fn export(&self, what: WhatToExport, options: &Options) -> Result<Export> {
        match self {
            Local { service, .. } => Ok(service.export(what, options)?),
            Remote(client) => client.get(Route::new(["export"]).query(&what).query(options)),
        }
    }

    pub fn deliveries(&self, which: &WhichDeliveries) -> Result<Deliveries> {
        match self {
            Local { service, .. } => Ok(service.deliveries(which)?),
            Remote(client) => client.get(Route::new(["deliveries"]).query(which)),
        }
    }

    pub fn set_deliveries(&self, which: &WhichDeliveries, all: &[Delivery]) -> Result<()> {
        match self {
            Local { service, .. } => {
                Ok(service.set_deliveries(&Caller::local(), &which.target, all)?)
            }
            Remote(client) => client.send("PUT", Route::new(["deliveries"]).query(which), &all),
        }
    }
}
