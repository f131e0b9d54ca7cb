//! The files that `--plan` takes: the logs of Crossplane and CAPZ, bad input, and secrets.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::plan::*;
use crate::support::scenario::*;
use crate::support::*;

const IN_GO: &str = r#"*terraform.InstanceDiff{mu:sync.Mutex{state:0, sema:0x0}, Attributes:map[string]*terraform.ResourceAttrDiff{"default_node_pool.0.upgrade_settings.#":*terraform.ResourceAttrDiff{Old:"1", New:"0", NewComputed:false, NewRemoved:false, NewExtra:interface {}(nil), RequiresNew:false, Sensitive:false, Type:0x0}, "default_node_pool.0.upgrade_settings.0.max_surge":*terraform.ResourceAttrDiff{Old:"10%", New:"", NewComputed:false, NewRemoved:true, NewExtra:interface {}(nil), RequiresNew:false, Sensitive:false, Type:0x0}}, Destroy:false}"#;
const IN_JSON: &str = r#"{"attributes":{"default_node_pool.0.upgrade_settings.#":{"Old":"1","New":"0"},"default_node_pool.0.upgrade_settings.0.max_surge":{"Old":"10%","New":"","NewRemoved":true}}}"#;

/// A controller's rounds, each with a diff just before its write, and one more diff at the end.
fn rounds(count: usize, name: &str, version: &str, diff: &str) -> (Sandbox, String) {
    let sent = with_pool(json!({"upgradeSettings": {}}));
    let held = with_pool(json!({"upgradeSettings": {"maxSurge": "10%"}}));
    let gvk = format!("containerservice.{version}, Kind=KubernetesCluster");
    let fields = json!({"uid": "1", "name": name, "gvk": gvk, "instanceDiff": diff});
    let (mut story, mut log) = (Scenario::aks().by(CROSSPLANE), String::new());
    for round in 0..=count {
        story = story.after_minutes(4).reads(&held);
        let time = story.entries.last().unwrap()["startedDateTime"].as_str().unwrap();
        log += &format!("{time}\tDEBUG\tprovider-azure\tDiff detected\t{fields}\n");
        story = if round < count { story.puts(&sent, &held) } else { story };
    }
    let sandbox = Sandbox::new();
    sandbox.write("traffic.har", story.har());
    (sandbox, log)
}

fn report(sandbox: &Sandbox, log: &str) -> Output {
    sandbox.piped(&["report", "traffic.har", "--plan=-", "--format=json"], log)
}

#[test]
fn a_providers_log_gives_the_field_and_the_yaml_of_the_objects_api_version() {
    let (as_lists, as_objects) =
        ("- upgradeSettings:\n          - maxSurge", "upgradeSettings:\n        maxSurge");
    for (name, version, diff, yaml) in [
        ("shop-aks", "azure.upbound.io/v1beta1", IN_GO, as_lists),
        ("claim-x7k2", "azure.upbound.io/v1beta2", IN_JSON, as_objects),
        ("shop-aks", "azure.m.upbound.io/v1beta1", IN_JSON, as_objects),
    ] {
        let (sandbox, log) = rounds(1, name, version, diff);
        let findings = report(&sandbox, &log).json()["findings"].as_array().unwrap().clone();
        assert_eq!(
            causes(&findings),
            [format!("error defaultNodePool.upgradeSettings.maxSurge {SURGE} server-default")]
        );
        assert_eq!(findings[0]["client"]["address"], format!("KubernetesCluster/{name}"));
        let snippet = findings[0]["fix"]["snippet"].as_str().unwrap();
        assert!(snippet.contains(yaml) && snippet.matches("forProvider").count() == 1, "{snippet}");
    }
}

#[test]
fn a_providers_log_may_say_that_all_is_well_again_or_be_cut_off() {
    let (sandbox, log) = rounds(3, "shop-aks", "azure.upbound.io/v1beta1", IN_GO);
    let well = json!({"ts": 1772357000.5, "msg": "External resource is up to date", "uid": "1"});
    let mended = report(&sandbox, &format!("{log}{well}\n"));
    assert_eq!((mended.code, &mended.json()["findings"][0]["ended"]), (0, &json!("clean-plan")));

    assert_eq!(report(&sandbox, &log[..log.len() - 100]).code, 1);
    report(&sandbox, &log.replacen("Destroy", "\n", 1)).expect(2, "line 1: its diff is cut off");
    let (sandbox, log) = rounds(0, "elsewhere", "azure.upbound.io/v1beta1", IN_GO);
    report(&sandbox, &log).expect(3, "none of the plan's resources is in the log");
}

const RANGES_IN_GO: &str = "\u{a0} &containerservice.ManagedCluster{
  \t... // 2 identical fields
  \tManagedClusterProperties: &containerservice.ManagedClusterProperties{
  \t\tAutoScalerProfile:      &{},
-\u{a0}\t\tAPIServerAccessProfile: nil,
+\u{a0}\t\tAPIServerAccessProfile: &containerservice.ManagedClusterAPIServerAccessProfile{AuthorizedIPRanges: &[]string{\"192.0.2.0/24\"}},
  \t},
  \tTags: nil,
  }
";
const SIZE_IN_GO: &str = r#"  armcontainerservice.AgentPool{
  	Properties: &armcontainerservice.ManagedClusterAgentPoolProfileProperties{
- 		VMSize: &"Standard_B2s",
+ 		VMSize: &"Standard_B4ms",
  		NodeLabels: map[string]*string{"a": &"x, {y}"},
  	},
  }
"#;

/// Three rounds of CAPZ on the story's resource, and its log: as klog writes it, or as JSON.
fn capz_rounds(
    story: Scenario,
    [sent, held]: [Value; 2],
    diff: &str,
    is_json: bool,
) -> (Scenario, String) {
    let (logger, what) = match story.path.contains("agentPools") {
        true => ("agentpools.Service.Parameters", "agentpool"),
        false => ("managedclusters.Service.Parameters", "managed cluster"),
    };
    let message = format!("found a diff between the desired spec and the existing {what}");
    let (mut story, mut log) = (story.by(CAPZ), String::new());
    for _ in 0..3 {
        story = story.after_minutes(1).reads(&held);
        let time: Timestamp =
            story.entries.last().unwrap()["startedDateTime"].as_str().unwrap().parse().unwrap();
        log += &match is_json {
            true => json!({"ts": time.as_millisecond(), "logger": logger, "msg": message, "difference": diff, "name": "shop-aks", "namespace": "web"}).to_string(),
            false => format!(
                r#"{} 1 spec.go:427] {logger} "msg"="{message}" "difference"={} "name"="shop-aks" "namespace"="web""#,
                time.strftime("I%m%d %T.000000"),
                json!(diff)
            ),
        };
        log += "\n";
        story = story.puts(&sent, &held);
    }
    (story, log)
}

fn report_on(story: &Scenario, log: &str) -> Output {
    let sandbox = Sandbox::new();
    sandbox.write("traffic.har", story.har());
    report(&sandbox, log)
}

/// klog's times have no year, and are taken to lie in the last one.
fn lately() -> Scenario {
    let start: Timestamp = "2026-03-01T09:00:00Z".parse().unwrap();
    Scenario::aks().after_minutes(Timestamp::now().duration_since(start).as_mins() - 100 * 24 * 60)
}

#[test]
fn capzs_own_diff_names_the_field_and_its_fix_has_the_names_of_the_spec() {
    let ranges =
        properties(json!({"apiServerAccessProfile": {"authorizedIPRanges": ["192.0.2.0/24"]}}));
    for is_json in [false, true] {
        let (story, log) =
            capz_rounds(lately(), [properties(json!({})), ranges.clone()], RANGES_IN_GO, is_json);
        let finding = &report_on(&story, &log).json()["findings"][0];
        assert_eq!(
            grounds(finding),
            "sure: properties.apiServerAccessProfile.authorizedIPRanges kept-when-omitted joined"
        );
        assert_eq!(
            (&finding["client"]["address"], &finding["count"]),
            (&json!("AzureManagedControlPlane/web/shop-aks"), &json!(2))
        );
    }

    let size = |size| properties(json!({"vmSize": size}));
    let pool = lately().at(&format!("{}/agentPools/apps", cluster("shop-aks")));
    let (story, log) =
        capz_rounds(pool, [size("Standard_B2s"), size("Standard_B4ms")], SIZE_IN_GO, false);
    let finding = &report_on(&story, &log).json()["findings"][0];
    assert_eq!(
        (&finding["client"]["attributes"], &finding["fix"]["field"]),
        (&json!(["vmSize"]), &json!("spec.sku"))
    );
}

#[test]
fn capzs_diff_is_shown_though_it_joins_no_field_and_ends_with_a_clean_round_or_with_reads() {
    let bare = properties(json!({}));
    let (story, log) = capz_rounds(
        lately(),
        [bare.clone(), bare.clone()],
        &RANGES_IN_GO.replace("APIServer", "Other").replace("AuthorizedIP", "Some"),
        false,
    );
    let report = report_on(&story, &log).json();
    assert_eq!(
        report["findings"][0]["client"]["attributes"],
        json!(["otherAccessProfile.someRanges"])
    );
    assert_eq!(report["plan"][0]["changes"][0]["before"], json!(["192.0.2.0/24"]));

    let ending =
        |story: &Scenario, log: &str| report_on(story, log).json()["findings"][0]["ended"].clone();
    let clean = |logger| {
        format!(
            r#"{log}{} {logger}.Service.Parameters "msg"="no changes found between user-updated spec and existing spec" "name"="shop-aks" "namespace"="web""#,
            Timestamp::now()
        )
    };
    assert_eq!(ending(&story, &clean("managedclusters")), "clean-plan");
    assert_eq!(ending(&story, &clean("privateendpoints")), Value::Null);
    assert_eq!(
        ending(&story.clone().times(6, |it, _| it.after_minutes(1).reads(&bare)), &log),
        "reconciled"
    );

    assert_eq!(report_on(&story, &log[..log.len() - 100]).code, 1);
    report_on(&story, &log.replacen("Tags", "\n", 1)).expect(2, "line 1: its diff is cut off");
}

fn rewritten() -> Planned {
    let (sent, held) = (properties(json!({"kind": "A"})), properties(json!({"kind": "B"})));
    Scenario::unknown()
        .creates(&sent, &held)
        .reads(&held)
        .plans(json!({"kind": "B"}), json!({"kind": "A"}))
}

#[test]
fn what_is_not_a_plan_gets_its_remedy_and_utf_16_just_works() {
    let Planned { sandbox, plan } = rewritten();
    let report = |bytes: Vec<u8>| sandbox.piped(&["report", "apply.har", "--plan=-"], bytes);
    let (text, show) = (format!("{plan:#}"), "terraform show -json");
    for (bytes, remedy) in [
        ("PK\x03\x04".to_owned(), "a binary plan"),
        (
            json!({"version": 4, "terraform_version": "1.9.0", "lineage": "x", "resources": []})
                .to_string(),
            "a state, not a plan",
        ),
        (json!({"format_version": "1.0", "values": {}}).to_string(), "a state, not a plan"),
        (json!({"format_version": "2.0", "resource_changes": {}}).to_string(), "upgrade armtap"),
        (with(&plan, json!({"errored": true})).to_string(), "Terraform failed"),
        (json!({"@level": "info"}).to_string(), show),
        ("Terraform will perform the following actions:".to_owned(), show),
        (text[..text.len() / 2].to_owned(), "EOF"),
        (String::new(), show),
        (format!("2026-03-01T09:00:00.1234567Z {plan}"), "line 1: the plan has a prefix"),
        (format!("[rg] {}", text.replace('\n', "\n[rg] ")), "the plan has a prefix"),
        (
            format!("[command]/bin/terraform-bin show\n{plan}\n"),
            "line 2: other output comes before",
        ),
        (format!("Acquiring state lock.\r\n{text}"), "other output comes before"),
        (format!("{plan}\n::debug::exitcode: 0\n"), "line 2: other output follows the plan"),
    ] {
        report(bytes.into()).expect(2, remedy);
    }
    report(gzipped(&text)).expect(2, "compressed with gzip");
    let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (wide, narrow) = (report(wide), report(text.clone().into()));
    assert_eq!((wide.code, wide.out), (1, narrow.out));
    report(text.replace("shop-rg", "other-rg").into())
        .expect(3, "none of the plan's resources is in the log");
    sandbox.piped(&["report", "-"], text).expect(2, "give a plan to `armtap report --plan`");
}

#[test]
fn a_plan_is_redacted_like_a_body_and_loses_what_it_calls_sensitive() {
    let sent = properties(json!({"label": "HUSH-on-the-wire", "password": "HUSH-password"}));
    let held = properties(json!({"label": "hush-ON-the-wire"}));
    let story = Scenario::unknown().creates(&sent, &held).reads(&held);
    let side = |label: &str, n: u32| {
        json!({
            "label": label, "unmarked": format!("shown-{n}"), "pin_password": 7_654_320 + n,
            "kube_config": [{"host": format!("HUSH-{n}")}], "script": json!({"a": format!("HUSH-{n}")}).to_string(),
            "settings": {format!("HUSH-key-{n}"): "x"},
            "app_settings": {"DB": format!("HUSH-{n}")}, "copy": format!("{n} and {label}"),
            "pair": [{"name": "API_TOKEN", "value": format!("HUSH-{n}")}],
        })
    };
    let mut plan = story.plans(side("hush-ON-the-wire", 1), side("HUSH-on-the-wire", 2));
    plan.plan["resource_changes"][0]["change"]["after_sensitive"] =
        json!({"label": true, "settings": true});
    plan.plan["variables"] = json!({"password": {"value": "HUSH-variable"}});
    for format in ["text", "json", "markdown", "github", "sarif"] {
        let Output { out, err, .. } = plan.report(&["--format", format]);
        let all = (out + &err).to_lowercase();
        assert!(
            all.contains("resource") && !all.contains("hush") && !all.contains("765432"),
            "{all}"
        );
    }
    for line in [r#"unmarked: "shown-1" → "shown-2""#, "script: (sensitive) → (sensitive)"] {
        assert!(plan.text().contains(line), "{}", plan.text());
    }
}
