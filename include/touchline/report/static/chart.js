// A chart block, drawn by ECharts. Labels and tooltips are painted on its canvas as plain text.
"use strict";

const DAY = 86400000;

function axisOption(axis, gap, xs) {
  const option = {
    type: "value",
    name: axis.label,
    nameLocation: "middle",
    nameGap: gap,
    scale: !axis.from_zero,
    nameTextStyle: { color: cssValue("--faint") },
    axisLine: { show: false },
    axisTick: { show: false },
    splitLine: { show: !xs, lineStyle: { color: cssValue("--rule") } },
    axisLabel: { color: cssValue("--faint"), hideOverlap: true, formatter: (value) => axisText(value, axis) },
  };
  if (axis.format === "hour") return { ...option, min: 0, max: 24, interval: 4 };
  if (axis.format !== "date") return option;
  const [min, max] = [Math.min(...xs), Math.max(...xs)];
  return { ...option, min: min - (min === max), max: max + (min === max), interval: Math.ceil((max - min) / 7) || 1 };
}

const axisText = (value, axis) =>
  axis.format === "date"
    ? new Date(value * DAY).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" })
    : formatted(value, axis.format).replace(/\.0+(?=%?$)/, "");

function seriesOptions({ name, points, style, colour }, number) {
  const color = palette.of(colour);
  const base = { name, color, data: points, type: "line", showSymbol: points.length === 1, symbol: "circle", symbolSize: 7 };
  if (style === "band") {
    // A hidden line at the low end carries the band's height.
    const edge = { ...base, stack: `band ${number}`, stackStrategy: "all", showSymbol: false, symbol: "none", lineStyle: { opacity: 0 }, tooltip: { show: false } };
    return [
      { ...edge, data: points.map(([x, low]) => [x, low]) },
      { ...edge, data: points.map(([x, low, high]) => [x, high - low]), areaStyle: { opacity: 0.16 } },
    ];
  }
  if (style === "bars") return [{ ...base, type: "bar", barGap: "0%", barMaxWidth: 14 }];
  if (style === "dots") return [{ ...base, type: "scatter", symbolSize: 11, itemStyle: { opacity: 1 }, z: 5 }];
  if (style === "rings") return [{ ...base, type: "scatter", symbolSize: 14, itemStyle: { color: cssValue("--card"), borderColor: color, borderWidth: 2, opacity: 1 }, z: 4 }];
  return [{ ...base, lineStyle: { width: 2, type: style === "dashed" ? "dashed" : "solid" } }];
}

function chartOption(block) {
  const place = (x) => (block.x.format === "date" ? Date.parse(x) / DAY : x);
  const series = block.series.map((each) => ({ ...each, points: each.points.map(([x, ...rest]) => [place(x), ...rest]) }));
  const xs = series.flatMap((each) => each.points.map(([x]) => x));
  const tip = (items) =>
    [axisText(items[0].value[0], block.x), ...new Set(items.map((item) => `${item.seriesName}: ${formatted(item.value[1], block.y.format)}`))].join("\n");
  return {
    animation: false,
    textStyle: { fontFamily: getComputedStyle(document.body).fontFamily },
    grid: { left: 64, right: 24, top: 40, bottom: 44 },
    legend: { type: "scroll", top: 0, left: 0, textStyle: { color: cssValue("--text") }, pageTextStyle: { color: cssValue("--faint") } },
    tooltip: { trigger: "axis", renderMode: "richText", confine: true, formatter: tip },
    xAxis: axisOption(block.x, 28, xs),
    yAxis: axisOption(block.y, 48),
    series: series.flatMap(seriesOptions),
  };
}

function drawChart(block) {
  const canvas = element("div", { className: "chart", role: "img", ariaLabel: `${block.title}: ${block.y.label} by ${block.x.label}` });
  let chart;
  // It has a size only once it is on the page, and none again once it has left.
  new ResizeObserver((_, observer) => {
    if (!canvas.isConnected) return observer.disconnect(), chart?.dispose();
    if (chart) return chart.resize();
    chart = echarts.init(canvas);
    chart.setOption(chartOption(block));
  }).observe(canvas);
  return card(block, canvas);
}
