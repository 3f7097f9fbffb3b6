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
          - section: The method, in five lessons
            contents:
              - course/compliers.ipynb
              - course/super_dummies.ipynb
              - course/attrition.ipynb
              - course/trees.ipynb
              - course/default_forest.ipynb
          - tutorials/choosing.ipynb
          - section: Worked analyses
            contents:
              - tutorials/examples.ipynb
              - tutorials/pension.ipynb
              - tutorials/trial.ipynb
              - tutorials/predicted.ipynb
              - tutorials/submission.ipynb
              - tutorials/survival.ipynb
              - tutorials/visits.ipynb
              - tutorials/online.ipynb
              - tutorials/decision.ipynb
              - tutorials/recipes.ipynb
          - tutorials/threats.ipynb
          - tutorials/large.ipynb
          - tutorials/coming_from.ipynb
          - tutorials/extending.ipynb
          - section: Evidence
            contents:
              - tutorials/checked.ipynb
              - tutorials/accuracy.ipynb
              - tutorials/audit.ipynb
              - tutorials/performance.ipynb
          - tutorials/glossary.ipynb
          - bibliography.ipynb
      - section: Reference
        contents:
          - api.ipynb
          - study/options.ipynb
          - section: Average effects
            contents:
              - iv/cace.ipynb
              - iv/super_estimate.ipynb
              - iv/averages/subgroups.ipynb
              - iv/averages/unmixing.ipynb
              - iv/arms.ipynb
              - iv/visits.ipynb
              - iv/averages/scales.ipynb
              - iv/averages/ratios.ipynb
              - iv/averages/quantiles.ipynb
              - iv/averages/outcomes.ipynb
              - iv/averages/own.ipynb
              - iv/time/survival.ipynb
              - iv/time/switching.ipynb
              - iv/averages/randomization.ipynb
              - iv/averages/power.ipynb
              - inference/looks.ipynb
              - iv/regression/tsls.ipynb
              - iv/regression/partially_linear.ipynb
              - iv/regression/marginal.ipynb
              - iv/averages/extrapolation.ipynb
              - inference/result.ipynb
              - inference/hypothesis.ipynb
          - section: Attrition and checks
            contents:
              - iv/attrition/assumptions.ipynb
              - iv/attrition/tipping.ipynb
              - iv/attrition/reference.ipynb
              - iv/attrition/bounds.ipynb
              - iv/sensitivity/exclusion.ipynb
              - iv/sensitivity/confounding.ipynb
              - iv/sensitivity/diagnostics.ipynb
              - iv/averages/compliers.ipynb
              - study/threats.ipynb
          - section: Super dummies
            contents:
              - dummies/compliance.ipynb
              - dummies/types.ipynb
              - dummies/instrument.ipynb
              - dummies/membership.ipynb
              - dummies/verified.ipynb
          - section: Forests
            contents:
              - forest/transformed.ipynb
              - forest/questions/methods.ipynb
              - forest/options.ipynb
              - forest/base.ipynb
              - forest/causal.ipynb
              - forest/local_linear.ipynb
              - forest/linear_model.ipynb
              - forest/causal_tree.ipynb
              - forest/quantile_effect.ipynb
              - forest/regression.ipynb
              - forest/boosted.ipynb
              - forest/quantile.ipynb
              - forest/probability.ipynb
              - forest/survival.ipynb
              - forest/moment.ipynb
              - forest/partitioned.ipynb
              - forest/questions/robust.ipynb
              - forest/questions/explanations.ipynb
              - forest/questions/decisions.ipynb
              - forest/questions/policy.ipynb
              - forest/questions/shapley.ipynb
              - forest/questions/population.ipynb
              - forest/questions/evaluation.ipynb
              - forest/storage/saving.ipynb
              - forest/storage/loading.ipynb
              - tree/ensemble/workers.ipynb
          - section: Reports and figures
            contents:
              - report/analyze.ipynb
              - report/cli.ipynb
              - report/effects_table.ipynb
              - report/tables.ipynb
              - report/specifications.ipynb
              - report/typeset.ipynb
              - report/plots.ipynb
              - report/effect_plots.ipynb
              - report/trial_plots.ipynb
          - section: Data
            contents:
              - files/tables.ipynb
              - study/subset.ipynb
              - study/expressions.ipynb
              - study/visits.ipynb
              - study/schedule.ipynb
              - study/long_subset.ipynb
              - study/checks/missing.ipynb
              - datasets/examples.ipynb
              - datasets/simulate.ipynb
      - section: Internals
        contents:
          - tutorials/contributing.ipynb
          - section: Files and frames
            contents:
              - files/frames.ipynb
              - files/choices.ipynb
              - files/formats.ipynb
              - files/layout.ipynb
              - files/cells.ipynb
              - files/written.ipynb
              - files/outputs.ipynb
              - files/labels.ipynb
              - files/text.ipynb
          - section: The study
            contents:
              - study/request.ipynb
              - study/study.ipynb
              - study/strata.ipynb
              - study/order.ipynb
              - study/covariates.ipynb
              - study/columns.ipynb
              - study/names.ipynb
              - study/arguments.ipynb
              - study/docstrings.ipynb
              - study/elsewhere.ipynb
              - study/progress.ipynb
          - section: Guesses about the data
            contents:
              - study/checks/balance.ipynb
              - study/checks/selection.ipynb
              - study/checks/structure.ipynb
              - study/checks/repeats.ipynb
              - study/checks/switching.ipynb
              - study/checks/blanks.ipynb
              - study/checks/names.ipynb
              - study/checks/means.ipynb
          - section: Reading a study
            contents:
              - study/reading.ipynb
              - study/arms.ipynb
              - study/counts.ipynb
              - study/endpoints.ipynb
              - study/status.ipynb
              - study/placement.ipynb
              - study/roles.ipynb
              - study/formulas.ipynb
              - study/terms.ipynb
              - study/model_matrix.ipynb
          - section: Inference
            contents:
              - inference/estimand.ipynb
              - inference/variance.ipynb
              - inference/events.ipynb
              - inference/risks.ipynb
              - inference/robust.ipynb
              - inference/sensitivity.ipynb
              - inference/log_rank.ipynb
              - inference/joint.ipynb
              - inference/joining.ipynb
              - inference/log_scale.ipynb
              - inference/resampling.ipynb
              - inference/bags.ipynb
              - inference/display.ipynb
          - section: Learners
            contents:
              - learn/held_out.ipynb
              - learn/cross_fitting.ipynb
              - learn/linear.ipynb
              - learn/group_regression.ipynb
              - learn/strays.ipynb
              - learn/absorb.ipynb
              - learn/learner.ipynb
              - learn/smooth.ipynb
              - learn/splines.ipynb
              - learn/spline_search.ipynb
              - learn/spline_prior.ipynb
              - learn/spline_rounds.ipynb
              - learn/index.ipynb
              - learn/hazards.ipynb
              - learn/basis.ipynb
              - learn/logistic.ipynb
          - section: Scores
            contents:
              - scores/steps.ipynb
              - scores/aipw.ipynb
              - scores/nuisances.ipynb
              - scores/adjustment.ipynb
              - scores/summary.ipynb
              - scores/independence.ipynb
              - scores/pairs.ipynb
              - scores/censoring.ipynb
              - scores/partitions/condensing.ipynb
              - scores/residuals.ipynb
              - scores/propensity.ipynb
              - scores/inverse_weights.ipynb
              - scores/probabilities.ipynb
              - scores/pseudo_outcomes.ipynb
              - scores/visit_regressions.ipynb
              - scores/carrying.ipynb
              - scores/respondents.ipynb
              - scores/partitions/chunks.ipynb
              - scores/partitions/partitioned.ipynb
              - scores/partitions/sample_fits.ipynb
          - section: Partitions
            contents:
              - scores/partitions/merging.ipynb
              - scores/partitions/sampling.ipynb
              - scores/partitions/tasks.ipynb
          - section: Regressions
            contents:
              - iv/regression/controls.ipynb
              - iv/regression/stages.ipynb
              - iv/regression/leave_out.ipynb
              - iv/regression/bootstrap.ipynb
          - section: Averages
            contents:
              - iv/effect.ipynb
              - iv/combining.ipynb
              - iv/averages/families.ipynb
              - iv/averages/interactions.ipynb
              - iv/averages/distribution.ipynb
              - dummies/dose.ipynb
          - section: Questions about effects
            contents:
              - forest/questions/models.ipynb
              - forest/questions/arguments.ipynb
              - forest/questions/evidence.ipynb
              - forest/questions/targets.ipynb
              - forest/questions/calibration.ipynb
              - forest/questions/projection.ipynb
              - forest/questions/ranking.ipynb
              - forest/questions/choices.ipynb
              - forest/questions/policy_search.ipynb
              - forest/questions/fingerprint.ipynb
              - forest/questions/privacy.ipynb
          - section: Forests
            contents:
              - forest/pipeline.ipynb
              - forest/smooth_parts.ipynb
              - forest/ridge.ipynb
              - forest/variation.ipynb
              - forest/stacking.ipynb
              - forest/parts.ipynb
              - forest/solvers.ipynb
              - forest/effect.ipynb
              - forest/all_rows.ipynb
              - forest/centring.ipynb
              - forest/tuning.ipynb
              - forest/covariance.ipynb
              - forest/local.ipynb
              - forest/training.ipynb
              - forest/support.ipynb
          - section: Ensembles
            contents:
              - tree/ensemble/trees.ipynb
              - tree/ensemble/neighbours.ipynb
              - tree/ensemble/influence.ipynb
              - tree/ensemble/pruning.ipynb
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
              - tree/leaves.ipynb
              - learn/kernels/sweep.ipynb
              - learn/kernels/factors.ipynb
              - learn/kernels/gibbs.ipynb
              - tree/lanes.ipynb
              - tree/compile.ipynb
          - section: The saved format
            contents:
              - forest/storage/schema.ipynb
              - forest/storage/migrations.ipynb
              - forest/storage/model_file.ipynb
              - forest/storage/archive.ipynb
              - forest/storage/inspection.ipynb
          - section: Reports
            contents:
              - report/flags.ipynb
              - report/sources.ipynb
              - report/design_tables.ipynb
              - report/effect_rows.ipynb
              - report/columns.ipynb
              - report/baselines.ipynb
              - report/wording.ipynb
              - report/fitting.ipynb
              - report/latex.ipynb
              - report/word.ipynb
              - report/shown.ipynb
              - report/findings.ipynb
              - report/sections.ipynb
              - report/clinical.ipynb
              - report/canvas.ipynb
          - entries.ipynb
          - models.ipynb
