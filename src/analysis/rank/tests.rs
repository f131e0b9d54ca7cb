//! A short scenario for each reason. Each must come out otherwise if that reason is taken out of the table.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Case, RankReason, TABLE, suspects_by};
use crate::analysis::fields::Fields;
use crate::analysis::timeline::{Input, Mount, Timeline};
use crate::arm::{Release, ResourceId, Writer};
use crate::json::Doc;
use crate::record::Entry;

const AKS: &str = "Microsoft.ContainerService/managedClusters";
const STORAGE: &str = "Microsoft.Storage/storageAccounts";
const AZURERM: &str = "terraform-provider-azurerm/4.74.0";
const AZAPI: &str = "terraform-provider-azapi/2.0.1";
const CAPZ: &str = "cluster-api-provider-azure/v1.10.2";
const PULUMI: &str = "pulumi-azure-native/3.1.0";

/// A client keeps sending `sent`, and Azure keeps holding `held`.
#[derive(Default)]
struct Loop {
    agent: &'static str,
    resource_type: &'static str,
    sent: Value,
    held: Value,
    /// What Azure held before the loop, and who wrote that. With no agent, only a read shows it.
    history: Vec<(Option<&'static str>, Value)>,
    read: Option<Value>,
    is_replacement: bool,
}

fn on(resource_type: &'static str, agent: &'static str, sent: Value, held: Value) -> Loop {
    let [sent, held] = [sent, held].map(|it| json!({"properties": it}));
    Loop { agent, resource_type, sent, held, ..Loop::default() }
}

fn in_pool(agent: &'static str, sent: Value, held: Value) -> Loop {
    on(AKS, agent, pools(sent), pools(held))
}

fn pools(mut pool: Value) -> Value {
    pool["name"] = "system".into();
    json!({"agentPoolProfiles": [pool]})
}

impl Loop {
    /// A policy adds a tag, which is then the true cause.
    fn with_a_tag(mut self) -> Self {
        self.held["tags"] = json!({"owner": "ops"});
        self
    }

    fn after(mut self, agent: Option<&'static str>, held: Value) -> Self {
        self.history.push((agent, json!({"properties": held})));
        self
    }

    fn fields(&self, mount: &Mount) -> Fields {
        let mut timeline = Timeline::new(mount.target.clone());
        let mut seq = 0;
        let earlier = self.history.iter().map(|(agent, held)| (*agent, held, held));
        for (agent, sent, held) in earlier.chain([(Some(self.agent), &self.sent, &self.held)]) {
            for method in agent.map(|_| "PUT").into_iter().chain(["GET"]) {
                seq += 1;
                let mut entry = Entry {
                    seq,
                    time: Timestamp::from_second(seq as i64).unwrap(),
                    method: method.into(),
                    status: Some(200),
                    writer: agent.map(|it| Writer::identify(it, "")),
                    ..Entry::default()
                };
                entry.request.body = Doc::from_value(sent);
                entry.response.body = Doc::from_value(held);
                let input = match method {
                    "PUT" => Input::Write { mount: mount.clone(), is_periodic_resync: false },
                    _ => Input::Read(mount.clone()),
                };
                timeline.take(input, &entry);
            }
        }
        timeline.conclude(true);
        let mut fields = Fields::default();
        for event in timeline.events() {
            fields.observe(&event);
        }
        fields
    }

    /// Whether armtap is sure, and the last name of the first suspect.
    fn verdict(&self, table: &[RankReason]) -> String {
        let id = format!("/subscriptions/s/resourceGroups/g/providers/{}/it", self.resource_type);
        let mount = Mount::root(ResourceId::parse(&id).unwrap());
        let [sent, held] = [&self.sent, &self.held].map(|it| Doc::from_value(it).unwrap());
        let read = self.read.as_ref().and_then(|it| Doc::from_value(&json!({"properties": it})));
        let case = Case {
            profile: Timeline::new(mount.target.clone()).profile,
            mount: &mount,
            fields: &self.fields(&mount),
            writer: &Writer::identify(self.agent, ""),
            sent: sent.node(),
            held: held.node(),
            read: read.as_ref().map(Doc::node),
            since: None,
            replaced_by: self.is_replacement.then(Release::default),
        };
        suspects_by(&case, table).first().map_or("nothing".into(), |first| {
            let name = first.path.rsplit('.').next().unwrap();
            format!("{} {name}", if first.likely { "sure" } else { "perhaps" })
        })
    }
}

/// Each reason, with its scenario and the right verdict.
fn scenarios() -> Vec<(&'static str, Loop, &'static str)> {
    let ranges = |list: Value| json!({"apiServerAccessProfile": {"authorizedIPRanges": list}});
    let hashed = |hash: &str| json!({"value": format!("redacted:0123abcd:{}", hash.repeat(16))});
    let rules = |rule: Value| json!({"ipRules": [rule]});
    vec![
        // Beside the true cause, each of these must not take the blame.
        (
            "servers-own",
            on(
                STORAGE,
                PULUMI,
                rules(json!({"name": "a"})),
                json!({"ipRules": [{"name": "a", "id": "/a"}], "accessTier": "Hot"}),
            ),
            "sure accessTier",
        ),
        (
            "zero",
            on(STORAGE, PULUMI, json!({}), json!({"isHnsEnabled": false, "accessTier": "Hot"})),
            "sure accessTier",
        ),
        (
            "moved-since",
            Loop {
                read: Some(pools(json!({"count": 3}))),
                ..in_pool(CAPZ, json!({"count": 3}), json!({"count": 4})).with_a_tag()
            },
            "sure owner",
        ),
        (
            "write-only",
            on(
                AKS,
                CAPZ,
                json!({"windowsProfile": {"adminPassword": "x"}}),
                json!({"windowsProfile": {}}),
            )
            .with_a_tag(),
            "sure owner",
        ),
        (
            "overlooked",
            in_pool(
                AZURERM,
                json!({"availabilityZones": ["1", "2"]}),
                json!({"availabilityZones": ["2", "1"]}),
            )
            .with_a_tag(),
            "sure owner",
        ),
        (
            "location",
            on(
                STORAGE,
                PULUMI,
                json!({"backupLocation": "West Europe"}),
                json!({"backupLocation": "westeurope", "accessTier": "Hot"}),
            ),
            "sure accessTier",
        ),
        (
            "separate-child",
            on(
                AKS,
                PULUMI,
                pools(json!({})),
                json!({"agentPoolProfiles": [{"name": "system"}, {"name": "apps"}]}),
            )
            .with_a_tag(),
            "sure owner",
        ),
        (
            "default-dropped",
            in_pool(CAPZ, json!({"scaleSetPriority": "Regular"}), json!({})).with_a_tag(),
            "sure owner",
        ),
        (
            "read-only-sent",
            on(AKS, PULUMI, json!({"maxAgentPools": 10}), json!({"maxAgentPools": 100}))
                .with_a_tag(),
            "sure owner",
        ),
        (
            "server-filled",
            in_pool(CAPZ, json!({"osDiskSizeGB": 0}), json!({"osDiskSizeGB": 128})).with_a_tag(),
            "sure owner",
        ),
        ("hidden", on(STORAGE, AZAPI, hashed("a"), hashed("b")).with_a_tag(), "sure owner"),
        (
            "restamped",
            on(
                STORAGE,
                AZAPI,
                json!({"startTime": "2026-01-01T00:00:00Z"}),
                json!({"startTime": "2026-03-01T09:00:00Z"}),
            )
            .with_a_tag(),
            "sure owner",
        ),
        (
            "member-off",
            on(
                STORAGE,
                AZAPI,
                json!({"logs": [{"name": "audit"}]}),
                json!({"logs": [{"name": "audit"}, {"name": "trace", "enabled": false}]}),
            )
            .with_a_tag(),
            "sure owner",
        ),
        (
            "unset-as-empty",
            on(AKS, AZURERM, json!({"fqdnSubdomain": ""}), json!({})).with_a_tag(),
            "sure owner",
        ),
        (
            "often-differs",
            in_pool(
                CAPZ,
                json!({"vmSize": "standard_d4s_v3"}),
                json!({"vmSize": "Standard_D4s_v3"}),
            )
            .with_a_tag(),
            "sure owner",
        ),
        (
            "respelt-for-some",
            on(STORAGE, AZURERM, json!({"accessTier": "hot"}), json!({"accessTier": "Hot"}))
                .with_a_tag(),
            "sure owner",
        ),
        (
            "maybe-a-set",
            on(
                STORAGE,
                AZURERM,
                json!({"methods": ["PUT", "GET"]}),
                json!({"methods": ["GET", "PUT"]}),
            )
            .with_a_tag(),
            "sure owner",
        ),
        // History and habit settle what would be a tie with the tag.
        (
            "forces-replacement",
            Loop {
                is_replacement: true,
                ..in_pool(AZURERM, json!({}), json!({"scaleSetEvictionPolicy": "Delete"}))
                    .with_a_tag()
            },
            "sure scaleSetEvictionPolicy",
        ),
        (
            "withdrawn",
            on(AKS, CAPZ, json!({}), ranges(json!(["a"])))
                .after(Some(CAPZ), ranges(json!(["a"])))
                .with_a_tag(),
            "sure authorizedIPRanges",
        ),
        (
            "edited",
            in_pool(CAPZ, json!({"maxPods": 50}), json!({"maxPods": 30}))
                .after(Some(CAPZ), pools(json!({"maxPods": 30})))
                .with_a_tag(),
            "sure maxPods",
        ),
        // Each of these is the cause, among what every resource has.
        (
            "rewritten",
            in_pool(CAPZ, json!({"maxPods": 300}), json!({"maxPods": 250, "mode": "User"})),
            "sure maxPods",
        ),
        (
            "member-added",
            in_pool(
                CAPZ,
                json!({"nodeTaints": ["a"]}),
                json!({"nodeTaints": ["a", "b"], "mode": "User"}),
            ),
            "sure nodeTaints",
        ),
        (
            "not-stored",
            in_pool(
                CAPZ,
                json!({"hostGroupID": "/g", "orchestratorVersion": "1.33"}),
                json!({"orchestratorVersion": "1.33.2"}),
            ),
            "sure hostGroupID",
        ),
        (
            "not-emptied",
            in_pool(CAPZ, json!({"nodeTaints": []}), json!({"nodeTaints": ["a"]})),
            "sure nodeTaints",
        ),
        (
            "set-to-null",
            on(
                STORAGE,
                AZAPI,
                json!({"sasPolicy": null, "kind": "a"}),
                json!({"sasPolicy": {"period": "1d"}, "kind": "a", "accessTier": "Hot"}),
            ),
            "sure sasPolicy",
        ),
        (
            "empty-block-filled",
            in_pool(
                AZURERM,
                json!({"upgradeSettings": {}}),
                json!({"upgradeSettings": {"maxSurge": "10%"}, "mode": "User"}),
            ),
            "sure maxSurge",
        ),
        (
            "key-respelt",
            in_pool(
                AZURERM,
                json!({"tags": {"CostCenter": "1"}}),
                json!({"tags": {"costcenter": "1"}}),
            ),
            "sure costcenter",
        ),
        (
            "respelt",
            on(
                STORAGE,
                PULUMI,
                json!({"accessTier": "hot"}),
                json!({"accessTier": "Hot", "kind": "a"}),
            ),
            "sure accessTier",
        ),
        (
            "reordered",
            on(
                STORAGE,
                PULUMI,
                json!({"methods": ["PUT", "GET"]}),
                json!({"methods": ["GET", "PUT"], "kind": "a"}),
            ),
            "sure methods",
        ),
        (
            "empty-block-dropped",
            on(
                AKS,
                AZURERM,
                json!({"apiServerAccessProfile": {"enablePrivateCluster": false}}),
                json!({}),
            ),
            "sure apiServerAccessProfile",
        ),
        (
            "lone-empty-dropped",
            on(STORAGE, PULUMI, json!({"description": ""}), json!({"kind": "a"})),
            "sure description",
        ),
        (
            "label-added",
            on(STORAGE, PULUMI, json!({}), json!({"accessTier": "Hot"})).with_a_tag(),
            "sure owner",
        ),
        (
            "set-by-another",
            on(STORAGE, PULUMI, json!({}), json!({"kind": "a", "tier": "Cool"}))
                .after(None, json!({"kind": "a"}))
                .after(Some("AZURECLI/2"), json!({"kind": "a", "tier": "Cool"})),
            "sure tier",
        ),
        (
            "block-not-stored",
            on(STORAGE, PULUMI, json!({"sasPolicy": {"period": "1d"}}), json!({"kind": "a"})),
            "sure period",
        ),
        // These come first, and are too little to be sure.
        (
            "same-meaning",
            on(STORAGE, PULUMI, json!({"period": "PT24H"}), json!({"period": "P1D", "kind": "a"})),
            "perhaps period",
        ),
        (
            "bare-block-dropped",
            on(STORAGE, PULUMI, json!({"sasPolicy": {}}), json!({"kind": "a"})),
            "perhaps sasPolicy",
        ),
        (
            "set-outside",
            on(STORAGE, PULUMI, json!({}), json!({"kind": "a", "tier": "Cool"}))
                .after(None, json!({"kind": "a"}))
                .after(None, json!({"kind": "a", "tier": "Cool"})),
            "perhaps tier",
        ),
        (
            "empty-text-filled",
            on(STORAGE, PULUMI, json!({"tier": ""}), json!({"tier": "Hot", "kind": "a"})),
            "perhaps tier",
        ),
        (
            "default",
            on(AKS, CAPZ, json!({}), json!({"supportPlan": "KubernetesOfficial"})),
            "perhaps supportPlan",
        ),
        (
            "facts-unknown",
            on("Some.Provider/things", PULUMI, json!({}), json!({"address": "192.0.2.1"})),
            "perhaps address",
        ),
        (
            "not-sent-in-block",
            on(
                STORAGE,
                PULUMI,
                json!({"sas": {"action": "Log"}}),
                json!({"sas": {"action": "Log", "period": "1d"}, "kind": "a"}),
            ),
            "perhaps period",
        ),
        // These decide only if nothing else differs, or else keep another from deciding.
        (
            "not-sent",
            on(STORAGE, PULUMI, json!({}), json!({"accessTier": "Hot"})),
            "sure accessTier",
        ),
        (
            "switch-not-sent",
            on(STORAGE, PULUMI, json!({}), json!({"publicNetworkAccess": "Enabled"})),
            "sure publicNetworkAccess",
        ),
        (
            "not-sent-at-all",
            on(
                STORAGE,
                PULUMI,
                json!({}),
                json!({"accessTier": "Hot", "networkAcls": {"bypass": "Logging"}}),
            ),
            "perhaps accessTier",
        ),
        (
            "empty-dropped",
            on(STORAGE, PULUMI, json!({"isSftpEnabled": false}), json!({"accessTier": "Hot"})),
            "perhaps accessTier",
        ),
    ]
}

#[test]
fn each_reason_has_a_scenario_that_comes_out_wrong_without_it() {
    let scenarios = scenarios();
    let mut faults = Vec::new();
    for reason in TABLE {
        let Some((_, story, right)) = scenarios.iter().find(|(name, ..)| *name == reason.name)
        else {
            faults.push(format!("{}: it has no scenario", reason.name));
            continue;
        };
        let others: Vec<_> = TABLE.iter().filter(|it| it.name != reason.name).cloned().collect();
        let with = story.verdict(TABLE);
        let without = story.verdict(&others);
        if with != *right || without == *right {
            faults.push(format!("{}: `{with}` with it, and `{without}` without", reason.name));
        }
    }
    assert_eq!(faults, [""; 0]);
    assert_eq!(scenarios.len(), TABLE.len());
}
