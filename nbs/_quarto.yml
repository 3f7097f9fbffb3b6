project:
  type: website
  output-dir: _docs

format:
  html:
    theme: default
    toc: true
    code-overflow: wrap
    html-math-method: mathml
    css: styles.css

filters: [readme_links.lua]

website:
  title: super_dummy
  search: true
  page-navigation: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Guides
        contents:
          - tutorials/choosing.ipynb
          - tutorials/examples.ipynb
          - tutorials/pension.ipynb
          - tutorials/trial.ipynb
          - tutorials/checked.ipynb
          - tutorials/coming_from.ipynb
          - tutorials/extending.ipynb
          - tutorials/performance.ipynb
          - tutorials/contributing.ipynb
      - api.ipynb
      - section: Reports
        contents:
          - report/analyze.ipynb
          - report/cli.ipynb
          - report/tables.ipynb
          - report/plots.ipynb
          - report/effect_plots.ipynb
          - report/findings.ipynb
          - report/variation.ipynb
          - report/sections.ipynb
          - report/page.ipynb
          - report/canvas.ipynb
      - section: Averages
        contents:
          - iv/cace.ipynb
          - iv/attrition.ipynb
          - iv/bounds.ipynb
          - iv/subgroups.ipynb
          - iv/tsls.ipynb
          - iv/partially_linear.ipynb
          - iv/marginal.ipynb
          - iv/quantiles.ipynb
          - iv/compliers.ipynb
          - iv/diagnostics.ipynb
          - iv/effect.ipynb
          - iv/controls.ipynb
          - iv/distribution.ipynb
          - iv/evidence.ipynb
          - iv/targets.ipynb
          - iv/calibration.ipynb
          - iv/projection.ipynb
          - iv/ranking.ipynb
          - iv/policy.ipynb
      - section: Super dummies
        contents:
          - dummies/compliance.ipynb
          - dummies/instrument.ipynb
          - dummies/weights.ipynb
          - dummies/membership.ipynb
          - dummies/dose.ipynb
      - section: Forests
        contents:
          - forest/transformed.ipynb
          - forest/adaptive.ipynb
          - forest/tuning.ipynb
          - forest/focus.ipynb
          - forest/quantile_effect.ipynb
          - forest/questions.ipynb
          - forest/dependence.ipynb
          - forest/policy.ipynb
          - forest/options.ipynb
          - forest/base.ipynb
          - forest/training.ipynb
          - forest/effect.ipynb
          - forest/causal.ipynb
          - forest/centring.ipynb
          - forest/search.ipynb
          - forest/causal_tree.ipynb
          - forest/regression.ipynb
          - forest/boosted.ipynb
          - forest/local_linear.ipynb
          - forest/linear_model.ipynb
          - forest/quantile.ipynb
          - forest/probability.ipynb
          - forest/moment.ipynb
          - forest/local.ipynb
          - forest/saving.ipynb
          - forest/archive.ipynb
          - forest/inspection.ipynb
      - section: Data
        contents:
          - data/study.ipynb
          - data/roles.ipynb
          - data/covariates.ipynb
          - data/columns.ipynb
          - data/files.ipynb
          - data/examples.ipynb
          - data/simulate.ipynb
          - data/arguments.ipynb
      - section: Inference
        contents:
          - inference/result.ipynb
          - inference/variance.ipynb
          - inference/robust.ipynb
          - inference/hypothesis.ipynb
          - inference/bags.ipynb
          - inference/display.ipynb
      - section: Ensembles and scores
        contents:
          - ensemble/scores.ipynb
          - ensemble/nuisance.ipynb
          - ensemble/overlap.ipynb
          - ensemble/chance.ipynb
          - ensemble/completion.ipynb
          - ensemble/learner.ipynb
          - ensemble/smooth.ipynb
          - ensemble/basis.ipynb
          - ensemble/logistic.ipynb
          - ensemble/trees.ipynb
          - ensemble/recipe.ipynb
          - ensemble/neighbours.ipynb
          - ensemble/pulls.ipynb
          - ensemble/partition.ipynb
          - ensemble/workers.ipynb
      - section: The kernel
        contents:
          - tree/records.ipynb
          - tree/bins.ipynb
          - tree/sample.ipynb
          - tree/relabel.ipynb
          - tree/histogram.ipynb
          - tree/split.ipynb
          - tree/grow.ipynb
          - tree/route.ipynb
          - tree/predict.ipynb
          - tree/sweep.ipynb
          - tree/terms.ipynb
          - tree/lanes.ipynb
          - tree/compile.ipynb
