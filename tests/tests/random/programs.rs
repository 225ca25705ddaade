//! Well-typed programs: operands computed before their dots, chained dots, reductions, branches,
//! masks, batches, several outputs and updates in place.

use crate::{explore, pick};
use fastrand::Rng;
use kernel_dsl::Target;

type Dims = &'static [&'static str];

struct Writer<'a> {
    random: &'a mut Rng,
    batched: bool,
    parameters: Vec<String>,
    /// The f32 variables in scope.
    variables: Vec<(String, Dims)>,
    lines: Vec<String>,
}

impl Writer<'_> {
    fn chance(&mut self, in_ten: u8) -> bool {
        self.random.u8(..10) < in_ten
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(self.random, choices)
    }

    fn parameter(&mut self, ty: String) -> String {
        let name = format!("p{}", self.parameters.len());
        self.parameters.push(format!("{name}: {ty}"));
        name
    }

    /// A new tensor over `dims`, in any order.
    fn tensor(&mut self, reference: &str, element: &str, dims: Dims, batched: bool) -> String {
        let mut order = dims.to_vec();
        self.random.shuffle(&mut order);
        if batched {
            let position = self.random.usize(..order.len().max(1));
            order.insert(position, "B");
        }
        let shape: String = order.iter().map(|dim| format!("{dim},")).collect();
        self.parameter(format!("{reference}Tensor<{element}, ({shape})>"))
    }

    fn load(&mut self, element: &str, dims: Dims) -> String {
        let batched = self.batched && self.chance(7);
        let position = if dims.contains(&"K") { "k" } else { "" };
        format!("{}.load({position})", self.tensor("&", element, dims, batched))
    }

    /// An f32 expression over some of `dims`.
    fn expression(&mut self, dims: Dims, depth: u8) -> String {
        let part = if self.chance(5) || dims.is_empty() {
            dims
        } else {
            std::slice::from_ref(&dims[self.random.usize(..dims.len())])
        };
        if depth > 0 && self.chance(6) {
            let inner = self.expression(part, depth - 1);
            return self.wrap(inner, part, depth - 1);
        }
        let fitting =
            self.variables.iter().filter(|(_, own)| own.iter().all(|dim| dims.contains(dim)));
        let fitting: Vec<String> = fitting.map(|(name, _)| name.clone()).collect();
        match self.random.u8(..8) {
            0 | 1 if !fitting.is_empty() => fitting[self.random.usize(..fitting.len())].clone(),
            2 => format!("{:?}f32", self.pick(&[0.5, 1.0, 2.0, 0.3, 1.7])),
            3 => self.parameter("f32".into()),
            4 if !part.is_empty() => format!("(index::<{}>().cast::<f32>() * 0.01)", part[0]),
            _ => match self.pick(&["f32", "f32", "bf16", "f16", "i8"]) {
                "f32" => self.load("f32", part),
                "i8" => format!("({}.cast::<f32>() / 64.0)", self.load("i8", part)),
                element => format!("{}.cast::<f32>()", self.load(element, part)),
            },
        }
    }

    /// An f32 expression that uses `x`, and so has its dimensions.
    fn wrap(&mut self, x: String, dims: Dims, depth: u8) -> String {
        match self.random.u8(..12) {
            0 | 1 => {
                format!("{x}.{}()", self.pick(&["abs", "tanh", "sigmoid", "relu", "gelu", "silu"]))
            }
            2 => format!("({x}.abs() + 1.0).{}()", self.pick(&["sqrt", "rsqrt", "log2"])),
            3 => format!("{x}.min(2.0).{}()", self.pick(&["exp", "exp2"])),
            4 => format!("({x} / ({}.abs() + 1.0))", self.expression(dims, depth)),
            5 => format!("{x}.{}({})", self.pick(&["min", "max"]), self.expression(dims, depth)),
            6 => format!("select({}, {x}, {})", self.condition(dims), self.expression(dims, depth)),
            7 => {
                let narrow = self.pick(&["f16", "bf16"]);
                format!("(-{x}.cast::<{narrow}>() * 0.75).cast::<f32>()")
            }
            _ => format!("({} {} {x})", self.expression(dims, depth), self.pick(&["+", "-", "*"])),
        }
    }

    fn condition(&mut self, dims: Dims) -> String {
        let relation = self.pick(&["<", "<=", ">", ">=", "!="]);
        match (dims, self.random.u8(..4)) {
            ([first, second, ..], 0 | 1) => {
                format!(
                    "index::<{first}>() {relation} index::<{second}>() + {}",
                    self.random.u8(..20)
                )
            }
            (_, 2) => format!(
                "({}) {} !({})",
                self.condition(dims),
                self.pick(&["&", "|"]),
                self.condition(&[])
            ),
            _ => format!("{} {relation} 0.35", self.expression(dims, 0)),
        }
    }

    /// `x`, with up to `most` operations around it.
    fn decorate(&mut self, x: String, dims: Dims, most: u8) -> String {
        (0..self.random.u8(..=most)).fold(x, |x, _| self.wrap(x, dims, 1))
    }

    fn operand(&mut self, element: &str, dims: Dims) -> String {
        if self.chance(7) {
            return self.load(element, dims);
        }
        let stored = self.pick(&["f16", "bf16", "f32"]);
        let loaded = format!("{}.cast::<f32>()", self.load(stored, dims));
        format!("{}.cast::<{element}>()", self.wrap(loaded, dims, 1))
    }

    /// The walk over K, and the (M, N) tile that it leaves.
    fn product(&mut self, chained: bool) -> String {
        let element = self.pick(&["f16", "bf16"]);
        let (second, rows) = (!chained && self.chance(3), self.chance(if chained { 6 } else { 2 }));
        self.lines.push("let mut acc = zeros::<f32, (M, N)>();".into());
        self.lines.extend(second.then(|| "let mut other = full::<f32, (N, M)>(0.5);".into()));
        self.lines.extend(rows.then(|| "let mut rows = zeros::<f32, (M,)>();".into()));
        if chained {
            let q = self.operand(element, &["M", "D"]);
            self.lines.push(format!("let q = {q};"));
        }
        let guarded = self.chance(2);
        let guard = guarded.then(|| format!("if {} > 0.2 {{", self.parameter("f32".into())));
        self.lines.extend(guard);
        let until = match self.random.u8(..8) {
            0 => ".until(M::tile_end())".into(),
            1 => format!(".until({})", self.parameter("i32".into())),
            _ => String::new(),
        };
        self.lines.push(format!("for k in K::tiles(){until} {{"));
        let x = if chained {
            let scores = format!("(dot::<D>(q, {}) * 0.1)", self.operand(element, &["K", "D"]));
            format!("{}.cast::<{element}>()", self.decorate(scores, &["M", "K"], 2))
        } else {
            self.operand(element, &["M", "K"])
        };
        self.lines.push(format!("    let x = {x};"));
        if rows {
            let update =
                self.pick(&["rows + ROW.sum_over::<K>() * 0.1", "rows.max(ROW.max_over::<K>())"]);
            self.lines.push(format!("    rows = {};", update.replace("ROW", "x.cast::<f32>()")));
        }
        let y = self.operand(element, &["K", "N"]);
        let update = match self.random.u8(..8) {
            0 if rows => format!("acc = acc * rows.sigmoid() + dot::<K>(x, {y});"),
            1 => format!("acc -= dot::<K>({y}, x) * 0.5;"),
            _ => format!("acc += dot::<K>(x, {y});"),
        };
        self.lines.push(format!("    {update}"));
        let update = second
            .then(|| format!("    other += dot::<K>(x, {});", self.operand(element, &["K", "N"])));
        self.lines.extend(update);
        self.lines.push(if guarded { "} }" } else { "}" }.into());
        self.variables.extend(rows.then(|| ("rows".into(), &["M"] as Dims)));
        format!(
            "({}acc * 0.1{})",
            if second { "other.tanh() * " } else { "" },
            if rows { " + rows" } else { "" }
        )
    }

    fn store(&mut self, value: String, dims: Dims, in_place: bool) {
        let element = self.pick(&["f32", "f32", "f16", "bf16", "i8"]);
        let output = self.tensor("&mut ", element, dims, self.batched);
        let old =
            if in_place { format!(" + {output}.load().cast::<f32>()") } else { String::new() };
        let store =
            |sign: &str| format!("{output}.store(({sign}{value}{old}).cast::<{element}>());");
        let line = match self.random.u8(..8) {
            0 => format!("if {} > 0.35 {{ {} }}", self.parameter("f32".into()), store("")),
            1 => {
                let scalar = self.parameter("f32".into());
                format!("if {scalar} > 0.35 {{ {} }} else {{ {} }}", store(""), store("-"))
            }
            _ => store(""),
        };
        self.lines.push(line);
    }
}

pub fn program(random: &mut Rng, target: Target) -> String {
    let (batched, form) = (random.u8(..3) == 0, random.u8(..10));
    let (walks, chained) = (form >= 2, form >= 7);
    let mut writer =
        Writer { random, batched, parameters: vec![], variables: vec![], lines: vec![] };
    let tile = if walks { writer.product(chained) } else { writer.load("f32", &["M", "N"]) };
    let tile = if walks || !batched { tile } else { format!("({tile} + zeros::<f32, (M, N)>())") };
    let tile = writer.decorate(tile, &["M", "N"], 2);
    writer.lines.push(format!("let mut t = {tile};"));
    writer.variables.push(("t".into(), &["M", "N"]));
    if writer.chance(3) {
        let (scalar, changed) =
            (writer.parameter("f32".into()), writer.wrap("t".into(), &["M", "N"], 1));
        let otherwise = writer.pick(&["", " else { t = -t; }"]);
        writer.lines.push(format!("if {scalar} > 0.35 {{ t = {changed}; }}{otherwise}"));
    }
    if writer.chance(3) {
        let (removed, kept): (_, Dims) =
            writer.pick(&[("N", &["M"] as Dims), ("N", &["M"]), ("M", &["N"])]);
        let reduction = writer.pick(&["sum", "max", "min"]);
        writer.lines.push(format!("let r = t.{reduction}_over::<{removed}>();"));
        writer.lines.push("t -= r * 0.1;".into());
        if writer.chance(5) {
            writer.store("r".into(), kept, false);
        }
    }
    for _ in 0..writer.pick(&[1, 1, 1, 2]) {
        let (value, in_place) = (writer.decorate("t".into(), &["M", "N"], 1), writer.chance(2));
        writer.store(value, &["M", "N"], in_place);
    }

    let mut tiles = Vec::new();
    if writer.chance(8) {
        tiles.extend(
            ["M", "N"].map(|dim| format!("{dim} = {}", writer.pick(&[32, 64, 64, 96, 128]))),
        );
        tiles.extend(walks.then(|| format!("K = {}", writer.pick(&[32, 64]))));
    }
    tiles.extend(chained.then(|| format!("D = {}", writer.pick(&[32, 64, 96]))));
    let dims = [(batched, "B"), (true, "M"), (true, "N"), (walks, "K"), (chained, "D")];
    let dims: Vec<&str> = dims.into_iter().filter_map(|(used, dim)| used.then_some(dim)).collect();
    let [tiles, dims, parameters] =
        [tiles.join(", "), dims.join(", "), writer.parameters.join(", ")];
    let body = writer.lines.join("\n    ");
    format!(
        "#[gemm_kernel(target = {target}, tile({tiles}))]\nfn program<{dims}>({parameters}) {{\n    {body}\n}}"
    )
}

#[test]
fn the_simulator_agrees_with_the_interpreter() {
    let share = explore(0..60, program);
    assert!(share > 0.8, "only {share} of the programs compile");
}
