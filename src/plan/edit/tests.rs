use serde_json::{Value, json};

use super::{Edit, Obstacle, Way};
use crate::record::Attribute;

/// `body` and the result are the inside of a resource's block. A file with CRLF must fare the same.
fn edit(body: &str, way: Way, path: &str, [before, after]: [Value; 2]) -> Result<String, Obstacle> {
    let encoded = body.contains("jsonencode");
    let attribute =
        Attribute { path: path.parse().unwrap(), before, after, encoded, ..Attribute::default() };
    let mut edit = Edit::new(way, attribute, "azurerm_lb.it", crate::analysis::is_same_value);
    let head = "resource \"a_b\" \"c\" {\n";
    let block = format!("{head}{body}\n}}");
    edit.fit_to(&block);
    let edited = edit.apply(&block, "\n")?;
    assert_eq!(edit.apply(&block.replace('\n', "\r\n"), "\r\n")?, edited.replace('\n', "\r\n"));
    hcl_edit::parser::parse_body(&edited).unwrap();
    Ok(edited[head.len()..edited.len() - 1].trim_end().to_owned())
}

fn set(body: &str, path: &str, value: Value) -> Result<String, Obstacle> {
    edit(body, Way::Set, path, [value, Value::Null])
}

#[test]
fn a_new_attribute_joins_the_others_and_moves_no_line() {
    let body = "  name     = \"é\" # }\n  location = \"x\"\n\n  sku {}";
    assert_eq!(
        set(body, "zone", json!(1)).unwrap(),
        body.replace("\"x\"\n", "\"x\"\n  zone     = 1\n")
    );
    assert_eq!(
        set(body, "idle_minutes", json!(["a"])).unwrap(),
        body.replace("\"x\"\n", "\"x\"\n\n  idle_minutes = [\"a\"]\n")
    );
    assert_eq!(set("\tname = 1", "zone", json!(true)).unwrap(), "\tname = 1\n\tzone = true");
    assert_eq!(set("  zone = null # c", "zone", json!("1")).unwrap(), "  zone = \"1\" # c");
    assert_eq!(
        set("  text = <<-T\n    }\n  T", "zone", json!(1)).unwrap(),
        "  text = <<-T\n    }\n  T\n  zone = 1"
    );
}

#[test]
fn blocks_are_made_or_opened_up_on_the_way() {
    let surge = |body| set(body, "pool[0].upgrade[0].surge", json!("10%")).unwrap();
    let block = "upgrade {\n      surge = \"10%\"\n    }";
    assert_eq!(
        surge("  pool {\n    a = 1\n  }"),
        format!("  pool {{\n    a = 1\n\n    {block}\n  }}")
    );
    assert_eq!(surge("  pool { a = 1 }"), format!("  pool {{\n    a = 1\n\n    {block}\n  }}"));
    assert_eq!(surge("  pool {}"), format!("  pool {{\n    {block}\n  }}"));
    assert_eq!(
        surge("  pool {\n    # none\n  }"),
        format!("  pool {{\n    # none\n\n    {block}\n  }}")
    );
}

#[test]
fn a_member_is_found_by_its_name_and_one_that_is_copied_has_only_what_can_be_set() {
    let body = "  rule {\n    name = \"a\"\n  }\n  rule {\n    name = \"b\"\n  }";
    assert_eq!(
        set(body, "rule[name=b].port", json!(22)).unwrap(),
        body.replace("\"b\"", "\"b\"\n    port = 22")
    );
    let added = json!({"name": "c", "id": "/x", "note": "", "port": 1});
    assert_eq!(
        set(body, "rule[name=c]", added).unwrap(),
        format!("{body}\n\n  rule {{\n    name = \"c\"\n    port = 1\n  }}")
    );
    let nameless = "  rule {\n    port = 1\n  }\n  rule {\n    port = 2\n  }";
    assert_eq!(set(nameless, "rule[*].note", json!("x")), Err(Obstacle::NotFound));
}

#[test]
fn a_value_from_azure_stays_text() {
    let edited = set("  a = 1", "b", json!("${file(\"x\")}\n%{if}\\\u{8}")).unwrap();
    assert_eq!(edited, "  a = 1\n  b = \"$${file(\\\"x\\\")}\\n%%{if}\\\\\\u0008\"");
    assert_eq!(
        set("  m = { a = 1 }", "m[\"x y\"]", json!(2)).unwrap(),
        "  m = { a = 1, \"x y\" = 2 }"
    );
}

#[test]
fn azapis_body_is_edited_as_an_object_or_inside_jsonencode() {
    let body =
        "  body = {\n    properties = {\n      tier = \"basic\"\n      zone = null\n    }\n  }";
    let respelt =
        |body| edit(body, Way::Respell, "body.properties.tier", [json!("Basic"), json!("basic")]);
    assert_eq!(respelt(body).unwrap(), body.replace("basic", "Basic"));
    let encoded = "  body = jsonencode({ properties = { tier : \"basic\" } })";
    assert_eq!(respelt(encoded).unwrap(), encoded.replace("basic", "Basic"));
    let removed = edit(body, Way::Remove, "body.properties.zone", [json!("UTC"), Value::Null]);
    assert_eq!(removed.unwrap(), body.replace("\n      zone = null", ""));
}

#[test]
fn members_take_their_comments_along_into_azures_order() {
    let order = |body, path| {
        edit(body, Way::Respell, path, [json!(["a", "B"]), json!(["b", "a"])]).unwrap()
    };
    assert_eq!(order("  l = [\"b\",\"a\"] # c", "l"), "  l = [\"a\",\"B\"] # c");
    assert_eq!(
        order("  l = [\n    # above b\n    \"b\", # of b\n    \"a\"\n  ]", "l"),
        "  l = [\n    \"a\",\n    # above b\n    \"B\" # of b\n  ]"
    );
    let [a, b] = ["  r {\n    name = \"a\"\n    x = var.x\n  }", "  # B\n  r { name = \"B\" }"];
    assert_eq!(order(&format!("{b}\n  z = 1\n{a}"), "r"), format!("{a}\n  z = 1\n{b}"));
}

#[test]
fn a_member_gets_azures_form_but_never_another_value() {
    let respell = |held| {
        edit("  l = [\"A\", \"1.1.1.1\"]", Way::Respell, "l", [held, json!(["A", "1.1.1.1"])])
    };
    assert_eq!(respell(json!(["1.1.1.1/32", "a"])).unwrap(), "  l = [\"1.1.1.1/32\", \"a\"]");
    assert_eq!(respell(json!(["a", "1.1.1.10"])), Err(Obstacle::UsersValue));
}

#[test]
fn a_key_gets_azures_spelling_and_keeps_its_value() {
    let respelt =
        edit("  tags = { Team = var.t }", Way::Respell, "tags.team", [json!("x"), Value::Null]);
    assert_eq!(respelt.unwrap(), "  tags = { team = var.t }");
}

#[test]
fn a_removal_leaves_the_rest_tidy() {
    let remove = |body, way, path| edit(body, way, path, [Value::Null, json!("x")]).unwrap();
    assert_eq!(
        remove("  a    = 1\n  long = \"x\"\n  bc   = 2", Way::Remove, "long"),
        "  a  = 1\n  bc = 2"
    );
    assert_eq!(remove("  a=1\n  long = \"x\"", Way::Remove, "long"), "  a=1");
    assert_eq!(remove("  a = 1\n\n  e {}\n\n  b = 2", Way::Remove, "e"), "  a = 1\n\n  b = 2");
    for (entry, rest) in [("m.a", "{ b = 2 }"), ("m.b", "{ a = 1 }")] {
        assert_eq!(remove("  m = { a = 1, b = 2 }", Way::Remove, entry), format!("  m = {rest}"));
    }
    let nested = "  a = 1\n  p { q = \"x\" }";
    assert_eq!(remove(nested, Way::Remove, "p[0].q"), "  a = 1\n  p {}");
    assert_eq!(remove(nested, Way::RemoveBlock, "p[0].q"), "  a = 1");
}

#[test]
fn a_list_gains_or_loses_members_unless_that_loses_a_comment() {
    let one = json!(["a/1"]);
    let two = json!(["a/1", "b"]);
    assert_eq!(
        edit("  l = [\"a/1\"]", Way::Set, "l", [two.clone(), one.clone()]).unwrap(),
        "  l = [\"a/1\", \"b\"]"
    );
    let lines = "  l = [\n    \"a/1\",\n    \"b\",\n  ]";
    let shortened = |body: &str| edit(body, Way::Remove, "l", [one.clone(), two.clone()]);
    assert_eq!(shortened(lines).unwrap(), "  l = [\n    \"a/1\",\n  ]");
    assert_eq!(shortened(&lines.replace("1\",", "1\", # why")), Err(Obstacle::Comments));
}

#[test]
fn ignoring_extends_what_is_there() {
    let ignore = |rest: &str| {
        let edited = edit(
            &format!("  tags = var.t{rest}"),
            Way::Ignore,
            "tags.Cost",
            [json!("x"), Value::Null],
        );
        edited.unwrap().replace("tags[\"Cost\"]", "NEW").replace("  tags = var.t", "")
    };
    assert_eq!(ignore(""), "\n\n  lifecycle {\n    ignore_changes = [NEW]\n  }");
    assert_eq!(
        ignore("\n  lifecycle { prevent_destroy = true }"),
        "\n  lifecycle {\n    prevent_destroy = true\n\n    ignore_changes = [NEW]\n  }"
    );
    for (list, extended) in [
        ("[]", "[NEW]"),
        ("[a]", "[a, NEW]"),
        ("[\n      a # c\n    ]", "[\n      a, # c\n      NEW\n    ]"),
        ("[\n      a,\n    ]", "[\n      a,\n      NEW,\n    ]"),
        ("[\n      # none\n    ]", "[NEW\n      # none\n    ]"),
    ] {
        let block = |list| format!("\n  lifecycle {{\n    ignore_changes = {list}\n  }}");
        assert_eq!(ignore(&block(list)), block(extended));
    }
}

#[test]
fn what_the_user_wrote_is_neither_overwritten_nor_ignored() {
    let sides = || [json!("theirs"), json!("ours")];
    for way in [Way::Set, Way::Remove, Way::Ignore] {
        assert_eq!(edit("  a = \"ours\"", way, "a", sides()), Err(Obstacle::UsersValue));
    }
    for way in [Way::Set, Way::Respell, Way::Remove, Way::Ignore] {
        let of_variable = Err(Obstacle::Expression(vec!["var.a".into()]));
        assert_eq!(edit("  a = var.a", way, "a", sides()), of_variable);
        assert_eq!(edit("  a = \"${var.a}s\"", way, "a", sides()), of_variable);
        let dynamic = "  dynamic \"p\" {\n    for_each = [1]\n    content {}\n  }";
        assert_eq!(edit(dynamic, way, "p[0].a", sides()), Err(Obstacle::Dynamic(Vec::new())));
    }
}

#[test]
fn a_block_that_is_copied_lacks_what_the_provider_only_reads() {
    let held = json!([{"name": "a", "zones": ["1"], "outbound_rules": ["/x"]}]);
    assert_eq!(
        set("  a = 1", "frontend_ip_configuration", held).unwrap(),
        "  a = 1\n\n  frontend_ip_configuration {\n    name  = \"a\"\n    zones = [\"1\"]\n  }"
    );
}

#[test]
fn a_block_that_is_not_written_is_ignored_whole() {
    for (body, reference) in [("  pool {}", "[pool[0].upgrade]"), ("  a = 1", "[pool]")] {
        let edited = edit(body, Way::Ignore, "pool[0].upgrade[0].surge", [json!("1"), Value::Null]);
        assert!(edited.unwrap().contains(reference));
    }
}
