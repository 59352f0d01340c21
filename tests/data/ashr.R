# Writes ashr.csv (estimates, with ashr's posterior means) and ashr.json (its log-likelihoods). Made with ashr 2.2.
library(ashr)
set.seed(1)
effects <- list(normal = function(n) rnorm(n, 0, 3), heavy = function(n) 2 * rt(n, 2))
tables <- lapply(names(effects), function(name) {
  se <- signif(exp(0.5 * rnorm(1000)), 3)
  truth <- round(ifelse(runif(1000) < 0.05, effects[[name]](1000), 0), 3)
  estimate <- round(rnorm(1000, truth, se), 3)
  fit <- ash(estimate, se, mixcompdist = "normal", prior = "uniform")
  list(rows = data.frame(table = name, truth, estimate, se, ashr_mean = round(get_pm(fit), 3)), loglik = fit$loglik)
})
write.csv(do.call(rbind, lapply(tables, `[[`, "rows")), "ashr.csv", row.names = FALSE, quote = FALSE)
jsonlite::write_json(setNames(lapply(tables, `[[`, "loglik"), names(effects)), "ashr.json", auto_unbox = TRUE)
