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
    grid:
      body-width: 1000px

filters: [pages.lua]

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
          - tutorials/glossary.ipynb
          - tutorials/examples.ipynb
          - tutorials/pension.ipynb
          - tutorials/trial.ipynb
          - tutorials/submission.ipynb
          - tutorials/survival.ipynb
          - tutorials/online.ipynb
          - tutorials/checked.ipynb
          - tutorials/audit.ipynb
          - tutorials/coming_from.ipynb
          - tutorials/extending.ipynb
          - tutorials/performance.ipynb
          - tutorials/contributing.ipynb
      - api.ipynb
      - section: Reports
        contents:
          - report/analyze.ipynb
          - report/cli.ipynb
          - report/effects_table.ipynb
          - report/design_tables.ipynb
          - report/tables.ipynb
          - report/plots.ipynb
          - report/effect_plots.ipynb
          - report/trial_plots.ipynb
          - report/findings.ipynb
          - report/variation.ipynb
          - report/sections.ipynb
          - report/clinical.ipynb
          - report/page.ipynb
          - report/typeset.ipynb
          - report/canvas.ipynb
      - section: IV estimators
        contents:
          - iv/cace.ipynb
          - iv/attrition.ipynb
          - iv/bounds.ipynb
          - iv/subgroups.ipynb
          - regression/tsls.ipynb
          - iv/arms.ipynb
          - iv/scales.ipynb
          - iv/survival.ipynb
          - iv/randomization.ipynb
          - iv/power.ipynb
          - regression/partially_linear.ipynb
          - regression/marginal.ipynb
          - iv/quantiles.ipynb
          - iv/compliers.ipynb
          - iv/diagnostics.ipynb
          - iv/effect.ipynb
          - regression/controls.ipynb
          - regression/stages.ipynb
          - regression/leave_out.ipynb
          - regression/bootstrap.ipynb
          - iv/families.ipynb
          - iv/interactions.ipynb
          - checks/afterwards.ipynb
          - iv/distribution.ipynb
      - section: Partitioned studies
        contents:
          - partitions/frames.ipynb
          - partitions/averages.ipynb
          - forest/all_rows.ipynb
          - partitions/regression.ipynb
          - partitions/cells.ipynb
          - partitions/sums.ipynb
          - partitions/rare.ipynb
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
          - forest/questions.ipynb
          - forest/quantile_effect.ipynb
          - forest/options.ipynb
          - forest/base.ipynb
          - forest/causal.ipynb
          - forest/centring.ipynb
          - forest/tuning.ipynb
          - forest/causal_tree.ipynb
          - forest/regression.ipynb
          - forest/boosted.ipynb
          - forest/local_linear.ipynb
          - forest/linear_model.ipynb
          - forest/quantile.ipynb
          - forest/probability.ipynb
          - forest/survival.ipynb
          - forest/partitioned.ipynb
          - forest/refined.ipynb
          - forest/moment.ipynb
          - forest/solvers.ipynb
          - forest/effect.ipynb
          - forest/covariance.ipynb
          - forest/pipeline.ipynb
          - forest/stacking.ipynb
          - forest/local.ipynb
          - forest/training.ipynb
          - forest/support.ipynb
          - forest/dependence.ipynb
      - section: Questions about effects
        contents:
          - effects/policy.ipynb
          - checks/circular.ipynb
          - effects/evidence.ipynb
          - effects/targets.ipynb
          - effects/calibration.ipynb
          - effects/projection.ipynb
          - effects/ranking.ipynb
      - section: Saved forests
        contents:
          - storage/saving.ipynb
          - storage/schema.ipynb
          - storage/migrations.ipynb
          - storage/retired.ipynb
          - storage/archive.ipynb
          - storage/inspection.ipynb
      - section: Data
        contents:
          - files/tables.ipynb
          - study/subset.ipynb
          - checks/selection.ipynb
          - checks/missing.ipynb
          - files/frames.ipynb
          - datasets/examples.ipynb
          - datasets/simulate.ipynb
          - study/study.ipynb
          - intake/reading.ipynb
          - intake/arms.ipynb
          - intake/counts.ipynb
          - intake/endpoints.ipynb
          - intake/placement.ipynb
          - study/strata.ipynb
          - study/order.ipynb
          - checks/structure.ipynb
          - intake/roles.ipynb
          - study/threats.ipynb
          - study/covariates.ipynb
          - study/columns.ipynb
          - study/arguments.ipynb
          - files/formats.ipynb
          - files/layout.ipynb
          - files/cells.ipynb
          - files/written.ipynb
          - files/outputs.ipynb
      - section: Inference
        contents:
          - inference/result.ipynb
          - inference/estimand.ipynb
          - inference/variance.ipynb
          - inference/events.ipynb
          - inference/skew.ipynb
          - inference/robust.ipynb
          - inference/hypothesis.ipynb
          - inference/joint.ipynb
          - inference/margins.ipynb
          - inference/resampling.ipynb
          - inference/bags.ipynb
          - inference/display.ipynb
      - section: Scores
        contents:
          - scores/aipw.ipynb
          - scores/nuisances.ipynb
          - scores/pairs.ipynb
          - scores/censoring.ipynb
          - checks/switching.ipynb
          - scores/instrument_index.ipynb
          - scores/propensity.ipynb
          - scores/inverse_weights.ipynb
          - scores/probabilities.ipynb
          - scores/residuals.ipynb
          - scores/pseudo_outcomes.ipynb
          - scores/respondents.ipynb
      - section: Learners
        contents:
          - learn/held_out.ipynb
          - learn/cross_fitting.ipynb
          - learn/linear.ipynb
          - learn/absorb.ipynb
          - learn/learner.ipynb
          - learn/smooth.ipynb
          - learn/splines.ipynb
          - learn/spline_search.ipynb
          - learn/spline_prior.ipynb
          - learn/spline_rounds.ipynb
          - learn/unbinned.ipynb
          - learn/hazards.ipynb
          - learn/basis.ipynb
          - learn/logistic.ipynb
      - section: Ensembles
        contents:
          - ensemble/trees.ipynb
          - ensemble/recipe.ipynb
          - ensemble/neighbours.ipynb
          - ensemble/influence.ipynb
          - ensemble/partition.ipynb
          - ensemble/workers.ipynb
      - section: The tree kernel
        contents:
          - tree/records.ipynb
          - tree/bins.ipynb
          - tree/sample.ipynb
          - tree/relabel.ipynb
          - tree/histogram.ipynb
          - tree/split.ipynb
          - tree/route.ipynb
          - tree/grow.ipynb
          - tree/predict.ipynb
          - tree/sweep.ipynb
          - tree/factors.ipynb
          - tree/gibbs.ipynb
          - tree/lanes.ipynb
          - tree/compile.ipynb
      - entries.ipynb
