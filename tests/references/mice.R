# Makes mice.json: mice's pooling and D1 test of geepack's fits to imputed.csv.
library(geepack)
imputed <- read.csv("imputed.csv")
exact <- geese.control(epsilon = 1e-12, maxit = 500)
fit_all <- function(model) lapply(split(imputed, imputed$.imp), function(data)
  geeglm(model, gaussian(), data, id = id, corstr = "exchangeable", control = exact))
full <- fit_all(gaussian ~ x + age + arm)
null <- fit_all(gaussian ~ age)
each <- do.call(rbind, lapply(full, function(fit)
  data.frame(term = names(coef(fit)), estimate = coef(fit), std.error = sqrt(diag(vcov(fit))))))

results <- lapply(c("30" = 30, "76" = 76, inf = Inf), function(df) {
  pooled <- mice::pool.table(each, type = "all", dfcom = df)
  # mice's D1 calls mitml, and gives NaN for infinite df, which mitml spells NULL.
  d1 <- if (is.finite(df)) mice::D1(full, null, dfcom = df)$result else mitml::testModels(full, null)$test
  list(
    estimates = with(pooled, list(estimate = estimate, std_error = std.error, df = df, ci_low = conf.low,
                                  ci_high = conf.high, p_value = p.value, fmi = fmi)),
    d1 = as.list(setNames(c(d1), c("statistic", "df1", "df2", "p_value", "riv")))
  )
})
results$version <- format(packageVersion("mice"))
jsonlite::write_json(results, "mice.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
