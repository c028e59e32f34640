//! What Prometheus reads. Every label's values come from a table of the engine's or from the config file.

use std::collections::HashMap;

use agentwicket_core::{Affinity, Protocol, Reason};
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};

use super::record::Facts;

/// From a refusal to an agent's long turn.
const SECONDS: [f64; 15] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];
const NONE: &str = "none";

#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    duration: HistogramVec,
    first_event: HistogramVec,
    request_bytes: IntCounterVec,
    response_bytes: IntCounterVec,
    affinity: IntCounterVec,
    /// By reason: its own counter, and the one that Envoy's filter would add to.
    rejections: HashMap<&'static str, (IntCounter, Option<IntCounter>)>,
    would_refuse: IntCounterVec,
    open_streams: IntGauge,
    pub lost_log_lines: IntCounter,
    pub failed_writes: IntCounter,
}

/// Counts a run of records, and looks each set of labels up once.
pub struct Counter<'a> {
    metrics: &'a Metrics,
    seen: foldhash::HashMap<Labels<'a>, Series>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Labels<'a> {
    protocol: &'a str,
    method: &'a str,
    outcome: &'a str,
    status: Option<u16>,
    affinity: Option<&'a str>,
}

struct Series {
    requests: IntCounter,
    duration: Histogram,
    request_bytes: IntCounter,
    response_bytes: IntCounter,
    affinity: Option<IntCounter>,
}

/// Counts as an open stream until it is dropped.
#[derive(Debug)]
pub struct OpenStream(IntGauge);

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> prometheus::Result<T> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("agentwicket".into()), None)?;
        let call = ["protocol", "method"];
        let counter = |name: &str, help: &str| add(&registry, IntCounter::new(name, help)?);
        let counters = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let seconds = |name, help| {
            add(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), &call)?)
        };

        // These start at zero, so that a rate shows the first one too.
        let affinity = counters("affinity_total", "Requests by how their replica was chosen.", &["result"])?;
        for result in Affinity::ALL {
            affinity.with_label_values(&[result.as_str()]);
        }
        let would_refuse = counters("would_refuse_total", "What `ownership: observe` let through.", &["reason"])?;
        for reason in [Reason::TaskNotFound, Reason::ContextTaken] {
            would_refuse.with_label_values(&[reason.as_str()]);
        }
        let by_reason = counters("rejections_total", "Requests that the gateway refused or failed.", &["reason"])?;
        let (mut rejections, mut envoy) = (HashMap::new(), HashMap::new());
        for reason in Reason::ALL {
            if let Some(name) = reason.counter().filter(|name| !envoy.contains_key(name)) {
                let help = format!("The rejections that Envoy's A2A filter counts as {name}.");
                envoy.insert(name, counter(&format!("a2a_{name}_total"), &help)?);
            }
            let as_in_envoy = reason.counter().and_then(|name| envoy.get(name)).cloned();
            rejections.insert(reason.as_str(), (by_reason.with_label_values(&[reason.as_str()]), as_in_envoy));
        }
        Ok(Self {
            requests: counters(
                "requests_total",
                "Requests that have ended.",
                &["protocol", "method", "outcome", "status"],
            )?,
            duration: seconds("request_duration_seconds", "From a request's head to its response's end.")?,
            first_event: seconds("first_event_seconds", "From a request's head to its stream's first event.")?,
            request_bytes: counters("request_bytes_total", "The size of request bodies.", &call)?,
            response_bytes: counters("response_bytes_total", "The size of response bodies.", &call)?,
            open_streams: add(&registry, IntGauge::new("open_streams", "Event streams that are open.")?)?,
            lost_log_lines: counter("access_log_lost_total", "Records that the access log could not take.")?,
            failed_writes: counter("operation_write_failures_total", "Failed tries to store operations.")?,
            affinity,
            rejections,
            would_refuse,
            registry,
        })
    }

    pub fn counter(&self) -> Counter<'_> {
        Counter { metrics: self, seen: Default::default() }
    }

    pub fn open_stream(&self) -> OpenStream {
        self.open_streams.inc();
        OpenStream(self.open_streams.clone())
    }

    pub fn text(&self) -> prometheus::Result<String> {
        TextEncoder.encode_to_string(&self.registry.gather())
    }

    fn series(&self, Labels { protocol, method, outcome, status, affinity }: Labels<'_>) -> Series {
        let status = status.map_or(NONE.into(), |status| status.to_string());
        Series {
            requests: self.requests.with_label_values(&[protocol, method, outcome, &status]),
            duration: self.duration.with_label_values(&[protocol, method]),
            request_bytes: self.request_bytes.with_label_values(&[protocol, method]),
            response_bytes: self.response_bytes.with_label_values(&[protocol, method]),
            affinity: affinity.map(|result| self.affinity.with_label_values(&[result])),
        }
    }
}

impl<'a> Counter<'a> {
    pub fn count(&mut self, facts: &Facts<'a>) {
        let (protocol, method) = (facts.protocol.unwrap_or(NONE), facts.method.unwrap_or(NONE));
        let labels =
            Labels { protocol, method, outcome: facts.outcome, status: facts.status, affinity: facts.affinity };
        let metrics = self.metrics;
        let series = self.seen.entry(labels).or_insert_with(|| metrics.series(labels));
        series.requests.inc();
        series.duration.observe(facts.latency_ms / 1e3);
        series.request_bytes.inc_by(facts.request_bytes);
        series.response_bytes.inc_by(facts.response_bytes);
        series.affinity.iter().for_each(IntCounter::inc);
        if let Some(milliseconds) = facts.first_event_ms {
            metrics.first_event.with_label_values(&[protocol, method]).observe(milliseconds as f64 / 1e3);
        }
        if let Some((own, as_in_envoy)) = facts.error_type.and_then(|reason| metrics.rejections.get(reason)) {
            own.inc();
            as_in_envoy.iter().filter(|_| protocol != Protocol::Mcp.as_str()).for_each(IntCounter::inc);
        }
        if let Some(reason) = facts.would_refuse {
            metrics.would_refuse.with_label_values(&[reason]).inc();
        }
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.dec();
    }
}
